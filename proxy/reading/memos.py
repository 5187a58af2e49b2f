"""Two ways of recognising bytes that were read before, so that old history costs a comparison and not a parse."""

import threading
from typing import Generic, NamedTuple, TypeVar

from proxy.base.caches import Recent
from proxy.reading.history import Item

T = TypeVar("T")

_VARIANTS = 4
_MAX_OPENINGS = 24
_OPENINGS_CHARS = 5_000_000
_RESTLESS_ITEMS = 4
"""Clients move their cache marks among the last few messages."""
_LAG_ITEMS = 8
"""An opening is copied anew only once it is this far behind."""


def _is_closed(literal: str) -> bool:
    """A number could be the start of a longer one."""
    return literal[-1] in '"]}'


class Memo(Generic[T]):
    """What was made of the JSON values lately seen in one position. It keeps their hashes, and not their text."""

    def __init__(self, capacity: int) -> None:
        self._seen: Recent[str, tuple[tuple[int, int, T], ...]] = Recent(capacity)

    def find(self, position: str, raw: str, at: int) -> tuple[T, int] | None:
        """What was made of the value at `at`, and where that ends."""
        for length, hashed, made in self._seen.get(position) or ():
            if hash(raw[at : at + length]) == hashed:
                return made, at + length
        return None

    def fit(self, count: int) -> None:
        self._seen.fit(count)

    def add(self, position: str, literal: str, made: T) -> None:
        if _is_closed(literal):
            earlier = self._seen.get(position) or ()
            self._seen.put(position, ((len(literal), hash(literal), made), *earlier[: _VARIANTS - 1]), 1 + len(earlier))


class Opening(NamedTuple):
    """The first items of a history, with their text."""

    root: str
    text: str
    items: list[Item]
    spans: list[tuple[int, int]]

    def spans_from(self, at: int) -> list[tuple[int, int]]:
        shift = at - self.spans[0][0]
        return [(start + shift, end + shift) for start, end in self.spans] if shift else self.spans


class Openings:
    """The openings of the few most active conversations, each recognised in one comparison of memory."""

    def __init__(self) -> None:
        self._newest_first: list[Opening] = []
        self._lock = threading.Lock()

    def find(self, root: str, raw: str, at: int) -> Opening | None:
        return next((one for one in self._newest_first if one.root == root and raw.startswith(one.text, at)), None)

    def renew(self, old: Opening | None, root: str, raw: str, items: list[Item], spans: list[tuple[int, int]]) -> None:
        count = len(spans) - _RESTLESS_ITEMS
        if count < (len(old.items) if old else 0) + _LAG_ITEMS or spans[count - 1][1] > _OPENINGS_CHARS // 2:
            return
        new = Opening(root, raw[spans[0][0] : spans[count - 1][1]], items[:count], spans[:count])
        if not _is_closed(new.text):
            return
        with self._lock:
            kept = [new, *(one for one in self._newest_first if one is not old)][:_MAX_OPENINGS]
            while sum(len(one.text) + 500 * len(one.items) for one in kept) > _OPENINGS_CHARS:
                kept.pop()
            self._newest_first = kept
