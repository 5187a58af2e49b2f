"""The settings of a running proxy, which follow its configuration file."""

from collections.abc import Callable, Sequence
from functools import partial
from logging import ERROR, INFO, WARNING

from proxy.base.logs import log
from proxy.config import Source, content_of, parse_toml, validated
from proxy.configuration.doubts import doubts
from proxy.configuration.repository import Repositories
from proxy.errors import LimpetError
from proxy.settings import Settings

NEED_A_RESTART = (
    *("host", "port", "token", "intercept", "intercept_port", "shutdown_grace_seconds"),
    *("state_dir", "store", "store_timeout_seconds", "record"),
    *("ca_bundle", "aws_profile", "upstream_idle_seconds"),
)
"""These belong to sockets, files and connections that the proxy opened as it started."""

Step = Callable[[Settings], Callable[[], object] | None]
"""Sees new settings, and may refuse them with a `LimpetError`. What it returns is called once no step has refused."""


def differences(one: Settings, other: Settings) -> list[str]:
    return [name for name, value in one if value != getattr(other, name)]


class LiveSettings:
    """Call `refresh` on the event loop before each request. With no `source`, only repositories' files are followed."""

    def __init__(self, settings: Settings, source: Source | None = None, steps: Sequence[Step] = ()) -> None:
        self.current = settings
        self.steps = list(steps)
        self._first = settings
        self._source = source
        self._seen = source.content if source else None
        self._waiting: list[str] = []
        self._problem: str | None = None
        self.repositories = Repositories(lambda problem: log(WARNING, "a repository's settings", problem=problem))
        self._doubts: list[str] = []
        self._warn_of_doubts()

    def on_change(self, take_up: Callable[[Settings], object]) -> None:
        self.steps.append(lambda settings: partial(take_up, settings))

    def status(self) -> dict[str, object]:
        """Why the settings in force may differ from those in the file. It holds names, and no setting's value."""
        return {
            "file": self._source and str(self._source.path),
            "overridden": sorted(self._source.overridden) if self._source else [],
            "need_a_restart": self._waiting,
            "problem": self._problem,
        }

    def refresh(self) -> None:
        """The file is read each time, which is quick, so that a change holds for the very next request."""
        if self._source is None or (content := content_of(self._source.path)) == self._seen:
            return
        self._seen = content
        try:
            wanted = self._wanted(self._source, content)
            new = wanted.model_copy(update={name: getattr(self._first, name) for name in self._fixed_at_start()})
            changed = differences(self.current, new)
            planned = [step(new) for step in self.steps if changed]
        except LimpetError as error:
            self._problem = str(error)
            log(ERROR, "the settings were not reloaded, so the last good ones stay", cause=self._problem)
            return
        self._problem, self._waiting = None, differences(new, wanted)
        if changed:
            self.current = new
            for take_up in filter(None, planned):
                take_up()
            log(INFO, "reloaded the settings", changed=changed)
            self._warn_of_doubts()
        if self._waiting:
            log(WARNING, "some changed settings need a restart", names=self._waiting)

    def _fixed_at_start(self) -> list[str]:
        """An intercepting proxy has told its clients which hosts to send through it."""
        upstreams = [name for name in Settings.model_fields if name.endswith("upstream") and self._first.intercept]
        return [*NEED_A_RESTART, *upstreams]

    def _wanted(self, source: Source, content: bytes | None) -> Settings:
        """The first settings, with each entry that the file has gained, lost or changed since."""
        if not content:  # Editors do this for a moment. Falling back to defaults could send a key to another provider.
            raise LimpetError(
                f"{source.path} is empty, missing or unreadable. For the defaults, leave a comment in it."
            )
        before, now = parse_toml(source.path, source.content or b""), parse_toml(source.path, content)
        changed = {name for name in before | now if repr(before.get(name)) != repr(now.get(name))} - source.overridden
        values = {name: value for name, value in self._first if name not in changed}
        values |= {name: value for name, value in now.items() if name in changed}
        return validated(values, dict.fromkeys(values, str(source.path)))

    def _warn_of_doubts(self) -> None:
        known, self._doubts = self._doubts, doubts(self.current) if self._source else []
        for doubt in self._doubts:
            if doubt not in known:
                log(WARNING, "a setting is probably not what you meant", doubt=doubt)
