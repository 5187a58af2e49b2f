"""Finds runs of lines that are still visible earlier in the forwarded context."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import inf
from struct import Struct
from typing import NamedTuple

from policies.cuts import Cut
from policies.decision import REPEAT
from policies.failure import speaker_and_words
from policies.view import View

MIN_LINES = 4
_MIN_INNER_CHARS = 300
_COMPARED_SOURCES = 30
"""Beside earlier versions of the same subject, this many of the latest results are checked for differing."""

_BREAK = -1
"""No line hashes to this, so a run cannot match across it."""
_KEY, _ENTRY = Struct("=q"), Struct("=qI")
_BUCKETS = 256
LINE_BYTES = 40
"""What one visible line takes, roughly."""
_TIME = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?|(?<![\w.])(?:\d{1,6}(?:\.\d{1,9})? ?(?:[mµn]?s|m|h)){1,3}\b")


def untimed(lines: Sequence[str]) -> list[str]:
    """A log's lines without the clock times and durations that set two runs of the same work apart."""
    return [_TIME.sub("", "".join(speaker_and_words(line))) for line in lines]


class Origin(NamedTuple):
    """Where some lines stand in the conversation."""

    step: int = 0
    """How many calls had been made, this one included."""
    subject: str = ""
    """Equal for two looks at all of one file, or two runs of one command."""


_UNKNOWN = Origin()


class _Source(NamedTuple):
    label: str
    numbers: Sequence[int] | None
    origin: Origin
    lines: "array[int]"
    """The hashes of all of its lines, hidden or not."""


class _Positions:
    """The latest position of each hash, packed. A dictionary takes eight times the room, and splinters the heap."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def update(self, entries: Iterable[tuple[int, int]]) -> None:
        for key, position in entries:
            self._buckets[key % _BUCKETS] += _ENTRY.pack(key, position)

    def get(self, key: int) -> int | None:
        bucket = self._buckets.get(key % _BUCKETS, b"")
        at = bucket.rfind(_KEY.pack(key))
        return None if at < 0 else int(_ENTRY.unpack_from(bucket, at)[1])


class VisibleLines:
    """Hashes of the lines forwarded so far, indexed by every run of `MIN_LINES`."""

    def __init__(self) -> None:
        self._hashes = array("q")
        self._latest = _Positions()
        self._starts: list[int] = []
        self._sources: list[_Source] = []

    def __len__(self) -> int:
        return len(self._hashes)

    def add(
        self,
        label: str,
        lines: Sequence[str],
        numbers: Sequence[int] | None,
        hidden: set[int],
        origin: Origin = _UNKNOWN,
    ) -> None:
        """Record one result or written file, less its `hidden` lines."""
        if len(lines) < MIN_LINES:
            return
        hashes = list(map(hash, lines))
        at = len(self._hashes)
        self._starts.append(at)
        numbers = array("q", numbers) if isinstance(numbers, list) else numbers
        self._sources.append(_Source(label, numbers, origin, array("q", hashes)))
        for index in hidden:
            hashes[index] = _BREAK
        self._hashes.extend(hashes)
        self._hashes.append(_BREAK)
        self._latest.update((hash(run), place) for place, run in enumerate(_runs(hashes), at) if _BREAK not in run)

    def find(
        self,
        view: View,
        kept: set[int],
        origin: Origin = _UNKNOWN,
        lines: Sequence[str] | None = None,
        reach: float = inf,
    ) -> list[Cut]:
        """Repeated runs in `view`, outside the `kept` lines, whose earlier copy is at most `reach` calls back.

        `lines` are compared in place of the view's own.
        """
        hashes = list(map(hash, view.bodies if lines is None else lines))
        positions = [self._latest.get(hash(run)) for run in _runs(hashes)]
        if reach < origin.step:
            first = bisect_left(self._sources, origin.step - reach, key=lambda source: source.origin.step)
            oldest = self._starts[first] if first < len(self._starts) else inf
            positions = [position if position is not None and position >= oldest else None for position in positions]
        runs = list(self._matches(view, hashes, positions, kept))
        differing = {line for run in runs for line in self._differing(hashes, *run, origin.subject)}
        for (_, stop, _), (start, _, _) in pairwise(runs):
            if stop == start:  # Something that stood here is gone, which two markers alone would not show.
                differing.update((stop - 1, start))
        if differing:
            runs = list(self._matches(view, hashes, positions, kept | differing))
        return [Cut(start, stop, REPEAT, self._where(position, stop - start, origin)) for start, stop, position in runs]

    def _matches(
        self, view: View, hashes: list[int], positions: list[int | None], kept: set[int]
    ) -> Iterator[tuple[int, int, int]]:
        """The start and stop of each run, and the position of its earlier copy."""
        for start, limit in view.runs(index for index in range(len(view)) if index not in kept):
            while start <= limit - MIN_LINES:
                source, stop = positions[start], start
                while source is not None and stop < limit and hashes[stop] == self._hashes[source + stop - start]:
                    stop += 1
                if source is not None and stop - start >= MIN_LINES:
                    yield start, stop, source
                    start = stop
                else:
                    start += 1

    def _differing(self, hashes: list[int], start: int, stop: int, position: int, subject: str) -> Iterator[int]:
        """The lines of a run on which a version nearer than its source disagrees. A reader would believe that one."""
        pairs = list(pairwise(hashes[start:stop]))
        wanted = set(pairs)
        nearer = self._sources[bisect_right(self._starts, position) :]
        for age, version in enumerate(reversed(nearer)):
            is_same_subject = bool(subject) and version.origin.subject == subject
            if not is_same_subject and age >= _COMPARED_SOURCES:
                continue
            shared = wanted.intersection(pairwise(version.lines))
            agreeing = [place for place, pair in enumerate(pairs) if pair in shared] if shared else []
            if is_same_subject:
                compared = range(len(pairs))
            elif len(shared) >= MIN_LINES and 2 * len(agreeing) > agreeing[-1] - agreeing[0]:
                compared = range(agreeing[0], agreeing[-1])  # It shows a part of the same text.
            else:
                continue
            yield from (start + place + side for place in compared if pairs[place] not in shared for side in (0, 1))
            if is_same_subject:
                return

    def _where(self, position: int, length: int, now: Origin) -> str:
        index = bisect_right(self._starts, position) - 1
        label, numbers, origin, _ = self._sources[index]
        line, age = position - self._starts[index], now.step - origin.step
        place = f"in `{label}`" if numbers is None else f"{numbers[line]}-{numbers[line + length - 1]} of `{label}`"
        return f"same as {place} above" + (f", {age} call{'s' * (age > 1)} back" if age > 0 else "")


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
