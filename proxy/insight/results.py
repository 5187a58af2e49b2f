"""One tool result: its original, what was omitted and why, and the settings that would have kept it."""

import glob
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from policies.actions import Action, describe
from policies.decision import CLEARED, JUDGE, NOISE, OMISSIONS, Decision, Edit, Omitted, RenderError, place
from policies.escapes import unescape
from policies.protection import protection
from proxy.archive import Record
from proxy.dialects.base import call_of
from proxy.insight.wording import REASONS

_POLICY_WITHOUT = {
    JUDGE: ('judge = "none"', "No judged cuts; repeats and noise are still omitted."),
    NOISE: ('policy = "dedupe"', "Only exact repeats are omitted."),
    CLEARED: ('policy = "sticky"', "Old results are never cleared."),
}


@dataclass(frozen=True, slots=True)
class Piece:
    """A stretch of a result. With no `reason` it was forwarded as it is."""

    original: str | None
    """None if it is not archived."""
    sent: str | None
    reason: str | None = None
    explanation: str | None = None
    is_omitted: bool = False
    is_shadow: bool = False
    """It would have been omitted, but was sent."""
    first: int | None = None
    last: int | None = None
    score: float | None = None
    was_recalled: bool = False


@dataclass(frozen=True, slots=True)
class Protection:
    setting: str
    effect: str


def _edited(edit: Edit, original: str | None, is_shadow: bool, recalls: Sequence[Edit]) -> Piece:
    return Piece(
        original,
        original if is_shadow else edit.text,
        edit.reason,
        REASONS.get(edit.reason, edit.reason),
        edit.reason in OMISSIONS,
        is_shadow,
        edit.first if edit.last else None,
        edit.last or None,
        edit.score,
        any(recall.first <= edit.last and edit.first <= recall.last for recall in recalls),
    )


def _in_order(decision: Decision) -> list[Edit]:
    return sorted((*decision.edits, *decision.shadow), key=lambda edit: (edit.core, edit.start, edit.end))


def pieces_of(decision: Decision, parts: tuple[str, ...], recalls: Sequence[Edit]) -> list[Piece] | None:
    """None if the decision does not fit `parts`. `recalls` are the edits that answered this result's marker."""
    edits = _in_order(decision)
    try:
        placed = list(zip(edits, place(edits, parts), strict=True))
    except RenderError:
        return None
    pieces: list[Piece] = []
    for number, text in enumerate(parts):
        reached, own = 0, []
        for edit, (_, start, end, _) in (one for one in placed if one[1].part == number):
            own += [Piece(text[reached:start], text[reached:start])] if start > reached else []
            own.append(_edited(edit, text[start:end], edit in decision.shadow, recalls))
            reached = end
        own += [Piece(text[reached:], text[reached:])] if reached < len(text) else []
        pieces += [Piece("\n", "\n")] if number else []
        pieces += _readable(own)
    return pieces


def _readable(pieces: list[Piece]) -> list[Piece]:
    """Where a client printed the output as one JSON string, show the lines inside it. `sent` stays exact."""
    gaps = (piece for piece in pieces if piece.is_omitted and (piece.last or 0) > (piece.first or 0))
    if not any("\n" not in (gap.original or "") and "\\n" in (gap.original or "") for gap in gaps):
        return pieces
    return [replace(piece, original=unescape(piece.original or "")) for piece in pieces]


def pieces_without_archive(decision: Decision, omitted: Omitted, recalls: Sequence[Edit]) -> Iterator[Piece]:
    """A decision holds the lines that it omits, and none of those around them."""
    for edit in _in_order(decision):
        lines = [text for number, text in omitted.items() if edit.first <= number <= edit.last]
        original = "\n".join(lines) if lines and edit.reason in OMISSIONS else None
        yield _edited(edit, original, edit in decision.shadow, recalls)


def action_of(call: Record) -> Action:
    return describe(call_of("", call.tool, call.text))


def _list_setting(name: str, pattern: str) -> str:
    return f"{name} = [{json.dumps(pattern, ensure_ascii=False)}]"


def protections(decision: Decision, action: Action | None, project: str | None) -> list[Protection]:
    """Narrowest first. They apply to results that arrive later; a frozen one stays as it is."""
    reasons = {edit.reason for edit in (*decision.edits, *decision.shadow)} & OMISSIONS
    found = []
    if action and reasons:
        paths = [read.path for read in action.reads] or [word for word in action.paths if "/" in word]
        for path in paths[:1]:
            pattern = glob.escape(path.removeprefix(f"{project}/"))
            if protection(action, (), [pattern]):
                effect = "Calls that name this path arrive whole."
                found.append(Protection(_list_setting("protect_paths", pattern), effect))
        effect = "Every result of this tool arrives whole."
        found.append(Protection(_list_setting("protect_tools", glob.escape(action.tool)), effect))
    found += [Protection(*advice) for reason, advice in _POLICY_WITHOUT.items() if reason in reasons]
    return found or [Protection('policy = "shadow"', "Nothing is omitted.")][: len(reasons)]
