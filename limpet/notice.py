"""What a user is told the first time that Limpet cuts on their behalf."""

from contextlib import suppress

from proxy.base.private import private_file
from proxy.settings import Settings

_NOTICE = """\
Limpet's default settings have replay evidence only: they were measured on recorded conversations, not in a live trial.
  To omit only exact repeats:         --policy dedupe   (or LIMPET_POLICY=dedupe)
  To cut nothing and see what would:  --policy shadow   (or LIMPET_POLICY=shadow)
  To measure on your own history:     limpet bench replay"""


def first_run_notice(settings: Settings) -> str | None:
    """The notice, once for each state folder."""
    shown = settings.state_dir / "notice-shown"
    if settings.policy not in ("sticky", "epoch") or shown.exists():
        return None
    with suppress(OSError):  # Opening the store will explain a folder that cannot be written.
        private_file(shown)
    return _NOTICE
