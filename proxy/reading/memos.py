"""Two ways of recognising bytes that were read before, so that old history costs a hash and not a parse."""

from typing import Generic, NamedTuple, TypeVar

from proxy.base.caches import InUse, Recent
from proxy.reading.history import Item

T = TypeVar("T")

_VARIANTS = 4
"""How many different values are remembered in one position."""
_IDLE_BYTES, _CAP_BYTES = 2_500_000, 192_000_000
_BYTES_PER_OPENING, _BYTES_PER_ITEM = 50_000, 900
"""What an opening weighs. The first also bounds how many openings a request is compared with."""
_ENDING_CHARS = 1_000
_RESTLESS_ITEMS = 4
"""An opening stops short of the last few messages, among which clients move their cache marks."""
_LAG_ITEMS = 8
"""An opening is hashed anew only once it is this far behind."""


def _is_closed(literal: str) -> bool:
    """Whether a JSON value visibly ends. A number does not: it could be the start of a longer one."""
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

    def clear(self) -> None:
        self._seen.clear()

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


class _Trace(NamedTuple):
    """What is kept of an opening's text. Its `ending` spares a request from hashing for other conversations."""

    root: str
    length: int
    ending: str
    hashed: int

    @classmethod
    def of(cls, opening: Opening) -> "_Trace":
        return cls(opening.root, len(opening.text), opening.text[-_ENDING_CHARS:], hash(opening.text))


class Openings:
    """The openings of the conversations in use, each recognised by one hash."""

    def __init__(self) -> None:
        self._openings: InUse[_Trace, tuple[_Trace, list[Item], list[tuple[int, int]]]] = InUse(_IDLE_BYTES, _CAP_BYTES)

    def find(self, root: str, raw: str, at: int) -> Opening | None:
        for trace, items, spans in self._openings.newest_first():
            end = at + trace.length
            is_likely = trace.root == root and raw.startswith(trace.ending, end - len(trace.ending))
            if is_likely and hash(text := raw[at:end]) == trace.hashed:
                return Opening(root, text, items, spans)
        return None

    def renew(self, old: Opening | None, root: str, raw: str, items: list[Item], spans: list[tuple[int, int]]) -> None:
        """Note that `old` was used, and lengthen it if it has fallen behind."""
        count, opening = len(spans) - _RESTLESS_ITEMS, old
        if count >= (len(old.items) if old else 0) + _LAG_ITEMS and _is_closed(raw[spans[count - 1][1] - 1]):
            if old:
                self._openings.take(_Trace.of(old))
            opening = Opening(root, raw[spans[0][0] : spans[count - 1][1]], items[:count], spans[:count])
        if opening:
            trace, weight = _Trace.of(opening), _BYTES_PER_OPENING + _BYTES_PER_ITEM * len(opening.items)
            self._openings.put(trace, (trace, opening.items, opening.spans), weight)

    def release_idle(self) -> None:
        self._openings.release_idle()
