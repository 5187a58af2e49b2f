"""Each result is forwarded as its recorded decision says, and a decision hides only whole lines, behind a marker."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bench.audit.bodies import dotted, get
from bench.audit.directory import Decision, Edit, Listed, Unreadable, read
from bench.audit.marks import Form, Permits
from bench.audit.report import Check, Problem, RequestAudit
from bench.audit.request import Request
from bench.audit.wire import Block

_OPENING, _RECALL = "[limpet: ", "limpet:recall"
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_LINE_BREAKS = ("\n", "\r", "\\n", "\\r", '"')
"""A result's lines may lie inside a JSON string."""


class _Misfit(Exception):
    def __init__(self, check: Check, message: str) -> None:
        super().__init__(message)
        self.check = check


class Results:
    """Remembers which decisions a recording has used so far."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.decisions: dict[str, Decision] = {}
        self._by_marker: dict[str | None, Decision] = {}
        self._forwarded: set[str] = set()

    def check(self, request: Request, permits: Permits, audit: RequestAudit) -> Iterator[Problem]:
        used = set()
        for block in request.received.blocks:
            if block.call_id is None:
                continue
            entry = request.listing.get(block.path)
            try:
                if not request.is_count or (entry and entry.decision):
                    _check_listing(entry, permits.form(entry.key) if entry else "decided")
                decision = self._decision(entry.decision, block) if entry and entry.decision else None
                _check_text(request, block, decision.edits if decision else ())
            except _Misfit as misfit:
                yield Problem(misfit.check, dotted(block.path), str(misfit))
            except Unreadable as error:
                yield Problem("missing", dotted(block.path), f"its decision {error.path.name} {error}")
            else:
                if decision and not request.is_count:
                    used.add(decision.key)
                    gaps = sum(edit.is_omission for edit in decision.edits)
                    audit.replayed += gaps * (decision.key in self._forwarded)
                    audit.omissions += gaps * (decision.key not in self._forwarded)
        self._forwarded |= used

    def _decision(self, key: str, block: Block) -> Decision:
        if is_new := key not in self.decisions:
            self.decisions[key] = read(self._folder / f"{key}.json", Decision)
        decision = self.decisions[key]
        if (decision.key, decision.call_id) != (key, block.call_id):
            raise _Misfit("decision", "its decision was made for another call")
        if is_new:
            self._by_marker[decision.marker_id] = decision
            for edit in decision.edits:
                _check_wording(edit, decision)
                if edit.reason == "recall" and edit.subject in self._by_marker:
                    _check_recall(edit, self._by_marker[edit.subject])
        return decision


def _check_listing(entry: Listed | None, form: Form) -> None:
    if entry is None or (entry.decision is None and form != "original"):
        raise _Misfit("decision", "it was forwarded with no recorded decision")
    if entry.decision not in (None, entry.key) and form != "cleared":
        raise _Misfit("decision", "it was given a second decision with no recorded move")


def _check_wording(edit: Edit, decision: Decision) -> None:
    if edit.is_omission:
        is_marker = edit.text.startswith(_OPENING) and edit.text.endswith("]") and "\n" not in edit.text
        if not is_marker or not re.search(rf"{_RECALL} \w+ {edit.first}-{edit.last}\b", edit.text):
            raise _Misfit("verbatim", f"the gap at lines {edit.first}-{edit.last} has no marker that names it")
        if f"{_RECALL} {decision.marker_id} " not in edit.text:
            raise _Misfit("verbatim", "a marker names the id of another decision")
    elif edit.original and (edit.reason != "recall" or not edit.original.startswith(_RECALL) or "\n" in edit.original):
        raise _Misfit("verbatim", f"a {edit.reason} took the place of the result's own text")


def _readings(text: str) -> list[str]:
    """The text, and what it stands for if it is the inside of a JSON string."""
    with suppress(ValueError):
        return [text, json.loads(f'"{text}"', strict=False)]
    return [text]


def _holds_in_order(text: str, pieces: Iterable[str]) -> bool:
    at = 0
    for piece in pieces:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return True


def _check_recall(edit: Edit, source: Decision) -> None:
    gaps = [_readings(gap.original) for gap in source.edits if gap.is_omission]
    omitted = "\n".join(reading for readings in gaps for reading in readings)
    for reading in _readings(edit.text):
        if _holds_in_order(omitted, (line for line in reading.split("\n") if not line.startswith(_OPENING))):
            return
    if all(len(readings) > 1 or "\n" in readings[0] for readings in gaps):  # A client may cut an escape in two.
        raise _Misfit("verbatim", f"the lines recalled from {edit.subject} are not those that were omitted")


def _is_only_reminders(part: str) -> bool:
    *closed, rest = part.split(_REMINDER_END)
    quoting = [one for one in closed[1:] if _REMINDER not in one]  # A reminder may quote the closing tag.
    return not rest.strip() and sum(one.lstrip().startswith(_REMINDER) for one in closed) == len(closed) - len(quoting)


def _apply(edits: Sequence[Edit], parts: list[str]) -> list[str]:
    cores = [(n, len(part) - len(part.lstrip())) for n, part in enumerate(parts) if not _is_only_reminders(part)]
    cores = cores or [(0, 0)][: len(parts)]
    pieces: list[list[str]] = [[] for _ in parts]
    reached = [0] * len(parts)
    for edit in edits:
        if edit.core >= len(cores):
            raise _Misfit("decision", "its decision edits a part that it lacks")
        number, offset = cores[edit.core]
        text, start, end = parts[number], offset + edit.start, offset + edit.end
        if start < reached[number] or end > len(text) or text[start:end] != edit.original:
            raise _Misfit("decision", "its decision does not fit the text that was received")
        is_whole = start == offset or text.endswith(_LINE_BREAKS, 0, start)
        is_whole = is_whole and (end == len(text) or text.startswith(_LINE_BREAKS, end))
        if edit.is_omission and not is_whole:
            raise _Misfit("verbatim", f"the gap at lines {edit.first}-{edit.last} cuts through a line")
        pieces[number] += [text[reached[number] : start], edit.text]
        reached[number] = end
    return ["".join(done) + text[at:] for done, text, at in zip(pieces, parts, reached, strict=True)]


def _check_text(request: Request, block: Block, edits: Sequence[Edit]) -> None:
    received = [get(request.received.json, *path) for path in block.texts]
    forwarded = [get(request.forwarded.json, *path) for path in block.texts]
    if forwarded == (_apply(edits, received) if edits and received else received):
        return
    if not edits:
        raise _Misfit("decision", "its text was changed, and no recorded decision authorises that")
    if _holds_in_order("\n".join(map(str, forwarded)), (edit.text for edit in edits)):
        raise _Misfit("verbatim", "the lines that its decision keeps are not forwarded exactly")
    raise _Misfit("decision", "it is not forwarded as its recorded decision says")
