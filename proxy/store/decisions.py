"""Frozen decisions and marks. The first writer wins, and nothing here expires."""

import json
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import NamedTuple

from policies.decision import Decision, Omitted
from policies.draft import Draft
from policies.markers import marker_ids
from proxy.store import codec
from proxy.store.database import Database
from proxy.store.rows import Mark

_COLUMNS = "key, marker_id, body, checksum"


class Frozen(NamedTuple):
    """A decision with what people need to recognise it."""

    decision: Decision
    omitted: Omitted
    label: str
    created_at: float
    conversation: str | None
    between: Omitted = MappingProxyType({})
    """The lines between its gaps, which a recall over several gaps returns too."""


class State(NamedTuple):
    generation: int
    """Rises whenever decisions are removed, so that every process drops what it remembers."""
    has_marks: bool


class Decisions:
    def __init__(self, database: Database) -> None:
        self._db = database

    def state(self) -> State:
        with self._db.reading():
            meta = dict(self._db.run("SELECT name, value FROM meta"))
        self._db.check_format(meta["format"])
        return State(meta["generation"], bool(meta["marks"]))

    def get(self, keys: Iterable[str]) -> dict[str, Decision]:
        with self._db.reading():
            rows = self._db.run_for(f"SELECT {_COLUMNS} FROM decisions WHERE key IN ({{}})", keys)
        try:
            return {row[0]: codec.decode(*row) for row in rows}
        except codec.Damaged as error:
            raise self._db.damaged(error) from error

    def by_marker(self, marker_id: str) -> Frozen | None:
        return self._one("marker_id", marker_id)

    def by_key(self, key: str) -> Frozen | None:
        return self._one("key", key)

    def freeze(
        self, drafts: Sequence[tuple[Draft, str]], conversation: str | None, now: float
    ) -> tuple[dict[str, Decision], bool]:
        """Commit each (draft, label) that has no decision yet. Returns every decision, and whether all are ours."""
        with self._db.writing(durable=True):
            frozen = self.get(draft.key for draft, _ in drafts)
            won_all = not frozen
            for draft, label in drafts:
                if draft.key not in frozen:
                    # A repeat marker might point at lines that the other writer's decision hides.
                    safe = draft if won_all or not draft.cuts else draft.without_cuts("lost a race")
                    frozen[draft.key] = self._insert(safe, label, conversation, now)
        return frozen, won_all

    def marks(self, anchors: Iterable[str]) -> list[Mark]:
        with self._db.reading():
            rows = self._db.run_for("SELECT anchor, kind, payload FROM marks WHERE anchor IN ({})", anchors)
        try:
            return [Mark(anchor, kind, json.loads(payload)) for anchor, kind, payload in rows]
        except ValueError as error:
            raise self._db.damaged("a mark is not JSON") from error

    def add_marks(self, marks: Iterable[Mark], conversation: str | None, now: float) -> None:
        with self._db.writing(durable=True):
            for mark in marks:
                row = (mark.anchor, mark.kind, json.dumps(mark.payload), now, conversation)
                self._db.run("INSERT INTO marks VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)
            self._db.run("UPDATE meta SET value = 1 WHERE name = 'marks'")

    def _insert(self, draft: Draft, label: str, conversation: str | None, now: float) -> Decision:
        free = (
            candidate
            for candidate in marker_ids(draft.key)
            if not self._db.run("SELECT 1 FROM decisions WHERE marker_id = ?", candidate)
        )
        decision = draft.freeze(next(free) if draft.needs_id else None)
        body = codec.encode(decision)
        self._db.run(
            "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(draft.key, decision.marker_id, body, codec.checksum(draft.key, body), codec.pack(draft.recallable())),
            *(label if decision.edits or decision.shadow else "", now, conversation),
        )
        return decision

    def _one(self, column: str, value: str) -> Frozen | None:
        with self._db.reading():
            rows = self._db.run(
                f"SELECT {_COLUMNS}, omitted, label, created_at, conversation FROM decisions WHERE {column} = ?", value
            )
        if not rows:
            return None
        *stored, omitted, label, created_at, conversation = rows[0]
        try:
            decision, lines = codec.decode(*stored), dict(codec.unpack(omitted) if omitted else {})
        except codec.Damaged as error:
            raise self._db.damaged(error) from error
        numbers = (number for gap in decision.omissions for number in range(gap.first, gap.last + 1))
        hidden = {number: lines.pop(number) for number in numbers if number in lines}
        return Frozen(decision, hidden, label, created_at, conversation, lines)
