"""The words that Limpet puts into results."""

import base64
import re

from policies.cuts import Cut
from policies.decision import CLEARED, JUDGE, NOISE
from policies.view import View

RECALL_WORD = "limpet:recall"
MIN_ID_CHARS = 4
MARKER_ID = re.compile(RECALL_WORD + r" ([a-z2-7]{4,26})\b")
MARKER_TEXT = re.compile(r"\[limpet: .{1,300}?" + RECALL_WORD)


def marker_ids(key: str) -> list[str]:
    """The ids that a decision may take, shortest first. The store picks the first that is free."""
    letters = base64.b32encode(bytes.fromhex(key)).decode().rstrip("=").lower()
    return [letters[:length] for length in range(MIN_ID_CHARS, len(letters) + 1)]


def recall_command(marker_id: str, first: int, last: int) -> str:
    return f"echo {RECALL_WORD} {marker_id} {first}-{last}"


def marker(view: View, cut: Cut, marker_id: str, *, in_full: bool, is_file: bool, has_shell: bool) -> str:
    """The line that stands for a gap. Only the first of its kind in a result needs to be `in_full`."""
    first, last = view.numbers[cut.start], view.numbers[cut.stop - 1]
    lines = f"{'lines' if view.has_file_numbers else 'output lines'} {first}-{last} not shown"
    command = recall_command(marker_id, first, last)
    if has_shell:
        way_back = f"run: {command}"
    else:  # The id stays, for a later turn that has a shell and for `limpet show`.
        times = "" if cut.reason in (JUDGE, NOISE, CLEARED) else " twice"
        way_back = f"repeat this call{times} ({RECALL_WORD} {marker_id} {first}-{last})"
    if not in_full:
        why = "omitted" if cut.reason in (JUDGE, CLEARED) else cut.why
        return f"[limpet: {why}; {command if has_shell else way_back}]"
    purpose = "To see them, and before rewriting this file," if is_file and cut.reason == JUDGE else "To see them"
    return f"[limpet: {lines} ({cut.why}), source intact. {purpose} {way_back}]"
