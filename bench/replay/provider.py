"""What a provider would make of a conversation's forwarded requests, judged from their bytes alone."""

import json
from dataclasses import dataclass

from bench.replay.wire import ITEMS_KEY
from bench.transcripts.parts import Part, parts_of
from bench.transcripts.recording import Json, as_object, as_objects

CLEAR_TOOL_USES = "clear_tool_uses_20250919"
PREAMBLE = ("model", "tools", "system", "instructions")
PLACEHOLDER = ("[This tool result was cleared to save context.]",)
"""The provider's wording is not published; only its size matters here."""


@dataclass(frozen=True, slots=True)
class Arrival:
    shown: dict[int, tuple[str, ...]]
    """The text that the model now sees, for each result that is new or has changed, by its place among results."""
    edited_from: int | None
    """The first item whose forwarded content differs from the previous request's."""
    changed_from: int | None
    """The same for what the model sees, which the provider's own clearing also changes."""
    cleared: frozenset[int]
    """The results that the provider cleared."""


class Provider:
    def __init__(self, dialect: str) -> None:
        self._opening = f'"{ITEMS_KEY[dialect]}":['.encode()
        self._array = b""
        self._preamble: list[object] | None = None
        self._items: list[Json] = []
        self._calls: list[Part] = []
        self._results: list[tuple[int, Part]] = []
        self._shown: list[tuple[str, ...]] = []

    def receive(self, body: bytes) -> Arrival:
        known = len(self._items)
        envelope, edited_from = self._parse(body)
        if edited_from is not None:
            known, self._calls, self._results = 0, [], []
        for index in range(known, len(self._items)):
            parts = parts_of(self._items[index])
            self._calls += [part for part in parts if part.kind == "call"]
            self._results += [(index, part) for part in parts if part.kind == "result"]
        preamble = [envelope.get(key) for key in PREAMBLE]
        if self._preamble not in (None, preamble):
            edited_from = 0
        self._preamble = preamble
        cleared = self._cleared(envelope)
        before = self._shown
        self._shown = [PLACEHOLDER if n in cleared else part.texts for n, (_, part) in enumerate(self._results)]
        shown = {n: texts for n, texts in enumerate(self._shown) if n >= len(before) or texts != before[n]}
        changed = [self._results[n][0] for n in shown if n < len(before)]
        changed += [] if edited_from is None else [edited_from]
        return Arrival(shown, edited_from, min(changed, default=None), cleared)

    def _parse(self, body: bytes) -> tuple[Json, int | None]:
        """Take in the items, decoding only the new ones when the old bytes are intact. Returns the other fields."""
        start = body.index(self._opening) + len(self._opening)
        intact = bool(self._items) and body.startswith(self._array, start)
        tail = body[start + len(self._array) :].removeprefix(b",") if intact else body[start:]
        text = "[" + tail.decode()
        items, end = json.JSONDecoder().raw_decode(text)
        closing = text[end - 1 :].encode()
        edited_from = None
        if intact:
            self._items += items
        else:
            same = (n < len(items) and items[n] == item for n, item in enumerate(self._items))
            edited_from = next((n for n, equal in enumerate(same) if not equal), None)
            self._items = items
        self._array = body[start : -len(closing)]
        return json.loads(body[:start] + closing), edited_from

    def _cleared(self, envelope: Json) -> frozenset[int]:
        """Apply a `clear_tool_uses` edit. Excluded tools are taken to count towards `keep`."""
        edits = as_objects(as_object(envelope.get("context_management")).get("edits"))
        edit = next((edit for edit in edits if edit.get("type") == CLEAR_TOOL_USES), None)
        if edit is None:
            return frozenset()
        older = self._calls[: max(0, len(self._calls) - edit["keep"]["value"])]
        ids = {call.call_id for call in older if call.tool not in edit.get("exclude_tools", ())}
        return frozenset(n for n, (_, result) in enumerate(self._results) if result.call_id in ids)
