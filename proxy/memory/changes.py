"""Recognises, in history, statements that a later note has superseded or corrected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from proxy.memory.notes import Note
from proxy.memory.words import sentences, stems

_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Change:
    note: str
    """The note that holds the new statement."""
    at: float
    old: frozenset[str]
    dropped: frozenset[str]
    """The stems of the old statement that the new one lacks. `added` is the reverse."""
    added: frozenset[str]
    sources: tuple[str, ...]
    """The records that only the old statement cited."""

    def outdates(self, said: set[str]) -> bool:
        """A sentence that has as much of the new statement as of the old is the one that asked for the change."""
        is_on_topic = len(said & self.old) >= max(min(2, len(self.old)), _SHARE * len(self.old))
        if not self.dropped:  # The new note names what it replaces: "PostgreSQL, not SQLite".
            return is_on_topic and bool(self.added) and not said & self.added
        return is_on_topic and len(said & self.dropped) > len(said & self.added)


def changes_in(revisions: Sequence[Note]) -> list[Change]:
    """`revisions` are all of a project's, in order. Only facts and decisions can turn out wrong."""
    latest = {note.id: note for note in revisions}
    pairs = [(old, latest[old.id], new.at) for old, new in pairwise(revisions) if old.id == new.id]
    for old in latest.values():
        if successor := latest.get(old.superseded_by or ""):
            pairs.append((old, successor, successor.at))
        elif old.superseded_by:  # By a note that was then deleted, which does not make the old one true again.
            pairs.append((old, replace(old, text=""), math.inf))
    return [
        _change(old, _last_in_line(new, latest), new, at)
        for old, new, at in pairs
        if old.kind in ("fact", "decision") and old.text != new.text
    ]


def _last_in_line(note: Note, latest: dict[str, Note]) -> Note:
    while successor := latest.get(note.superseded_by or ""):
        note = successor
    return note


def _change(old: Note, current: Note, new: Note, at: float) -> Change:
    before, after = frozenset(stems(old.text)), frozenset(stems(new.text))
    sources = tuple(source for source in old.sources if source not in new.sources)
    return Change(current.id, at, before, before - after, after - before, sources)


def outdated_by(text: str, at: float, changes: Sequence[Change]) -> str | None:
    """The note that has changed something which `text` said at the time `at`."""
    later = [change for change in changes if change.at > at]
    said = map(stems, sentences(text) if later else ())
    return next((change.note for words in said for change in later if change.outdates(words)), None)


def without_outdated(text: str, record: str, at: float, changes: Sequence[Change]) -> str:
    """`text` with a pointer in place of each outdated sentence, or of all of it if only a citation ties the two."""
    judged = [(sentence, outdated_by(sentence, at, changes)) for sentence in sentences(text)]
    found = {note for _, note in judged}
    if cited := next((one.note for one in changes if record in one.sources and one.note not in found), None):
        judged = [(text, cited)]
    return " ".join(f"(Changed since: see {note}.)" if note else sentence for sentence, note in judged)
