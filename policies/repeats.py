"""Finds runs of lines that are still visible earlier in the forwarded context."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from policies.cuts import Cut
from policies.decision import REPEAT
from policies.view import View

MIN_LINES = 4
_MIN_INNER_CHARS = 300

_BREAK = -1
"""No line hashes to this, so a run cannot match across it."""


class _Source(NamedTuple):
    label: str
    numbers: Sequence[int] | None


class VisibleLines:
    """Hashes of the lines forwarded so far, indexed by every run of `MIN_LINES`."""

    def __init__(self) -> None:
        self._hashes = array("q")
        self._latest: dict[int, int] = {}
        self._starts: list[int] = []
        self._sources: list[_Source] = []

    def __len__(self) -> int:
        return len(self._hashes)

    def add(self, label: str, lines: Sequence[str], numbers: Sequence[int] | None, hidden: set[int]) -> None:
        """Record one result or written file, less its `hidden` lines."""
        if len(lines) - len(hidden) < MIN_LINES:
            return
        hashes = list(map(hash, lines))
        for index in hidden:
            hashes[index] = _BREAK
        at = len(self._hashes)
        self._starts.append(at)
        self._sources.append(_Source(label, array("q", numbers) if isinstance(numbers, list) else numbers))
        self._hashes.extend(hashes)
        self._hashes.append(_BREAK)
        self._latest.update({hash(run): at + i for i, run in enumerate(_runs(hashes)) if _BREAK not in run})

    def find(self, view: View, kept: set[int]) -> list[Cut]:
        """Repeated runs in `view`, outside the `kept` lines."""
        hashes = list(map(hash, view.bodies))
        sources = [self._latest.get(hash(run)) for run in _runs(hashes)]
        cuts = []
        for start, limit in view.runs(index for index in range(len(view)) if index not in kept):
            while start <= limit - MIN_LINES:
                source, stop = sources[start], start
                while source is not None and stop < limit and hashes[stop] == self._hashes[source + stop - start]:
                    stop += 1
                if source is not None and stop - start >= MIN_LINES:
                    cuts.append(Cut(start, stop, REPEAT, self._where(source, stop - start)))
                    start = stop
                else:
                    start += 1
        return cuts

    def _where(self, position: int, length: int) -> str:
        index = bisect_right(self._starts, position) - 1
        label, numbers = self._sources[index]
        line = position - self._starts[index]
        if numbers is None:
            return f"same as in `{label}` above"
        return f"same as {numbers[line]}-{numbers[line + length - 1]} of `{label}` above"


def find_inner_repeats(view: View, kept: set[int], hidden: set[int]) -> tuple[list[Cut], set[int]]:
    """Runs that repeat an earlier part of the same result, and those earlier lines, which must then stay."""
    hashes = list(map(hash, view.bodies))
    for line in hidden:
        hashes[line] = _BREAK
    keys = list(map(hash, _runs(hashes)))
    first: dict[int, int] = {}
    cuts: list[Cut] = []
    sources: set[int] = set()
    indexed = 0
    for start, limit in view.runs(line for line in range(len(view)) if line not in kept and line not in hidden):
        while start <= limit - MIN_LINES:
            for line in range(indexed, start - MIN_LINES + 1):
                if _BREAK not in hashes[line : line + MIN_LINES]:
                    first.setdefault(keys[line], line)
                indexed = line + 1
            source, length = first.get(keys[start], start), 0
            while length < min(limit - start, start - source) and hashes[start + length] == hashes[source + length]:
                length += 1
            if length >= MIN_LINES and view.size(start, start + length) >= _MIN_INNER_CHARS:
                where = f"same as {view.numbers[source]}-{view.numbers[source + length - 1]} above"
                cuts.append(Cut(start, start + length, REPEAT, where))
                sources.update(range(source, source + length))
                hashes[start : start + length] = [_BREAK] * length
            start += length if length >= MIN_LINES else 1
    return cuts, sources


def _runs(hashes: list[int]) -> "zip[tuple[int, ...]]":
    return zip(*(hashes[offset:] for offset in range(MIN_LINES)), strict=False)
