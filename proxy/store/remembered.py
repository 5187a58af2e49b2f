"""Frozen decisions that were used lately, kept in memory so that a request asks the store only for its new results."""

from collections.abc import Callable

from policies.decision import Decision
from proxy.base.caches import Recent
from proxy.store.decisions import Decisions

_CAPACITY_BYTES = 3_000_000
_BYTES_PER_DECISION, _BYTES_PER_EDIT = 500, 300
"""What a decision weighs beside its markers' text."""
_ROOM_PER_KEY = 2_000


class Remembered:
    def __init__(self, decisions: Decisions, on_removal: Callable[[], None]) -> None:
        """`on_removal` drops whatever else was built on decisions that `gc` or `forget` may have removed."""
        self._decisions = decisions
        self._on_removal = on_removal
        self._recent: Recent[str, Decision] = Recent(_CAPACITY_BYTES)
        self._generation = 0

    def notice_generation(self, generation: int) -> None:
        if generation != self._generation:
            self._recent.clear()
            self._on_removal()
            self._generation = generation

    def at_hand(self, keys: list[str]) -> dict[str, Decision]:
        """The decisions for those of `keys` that are in memory."""
        recall = self._recent.get
        return {key: decision for key in keys if (decision := recall(key))}

    def frozen(self, keys: list[str]) -> dict[str, Decision]:
        """The decisions for those of `keys` that have one."""
        self._recent.fit(_ROOM_PER_KEY * len(keys))
        found = self.at_hand(keys)
        if len(found) < len(keys):
            found.update(self.add(self._decisions.get(key for key in keys if key not in found)))
        return found

    def add(self, decisions: dict[str, Decision]) -> dict[str, Decision]:
        for key, decision in decisions.items():
            edits = sum(_BYTES_PER_EDIT + len(edit.text) for edit in (*decision.edits, *decision.shadow))
            self._recent.put(key, decision, _BYTES_PER_DECISION + edits)
        return decisions
