"""History search: the passages that match a query, with an original always ahead of its copies and retellings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from proxy.archive import Archive, Record
from proxy.archive.entries import NOT_ARCHIVED
from proxy.archive.erasures import WORD
from proxy.memory.index import Index, Term, all_of, quoted
from proxy.memory.passages import Passage, folded, passages
from proxy.memory.words import stems, telling_words, values

_READ_RECORDS = 24
_READ_CHARS = 250_000
_POOL_PER_HIT = 3
_WEAKEST_SHARE = 0.3
"""Of the best score. Below it a hit is noise that would only cost tokens."""
_RETOLD_SHARE = 0.6
_COPIED_SHARE = 0.7
_CODE_CHARS = 5
_PROBED = 2
_LINE_NUMBER = re.compile(r"\A *\d{1,7}[\t:]")


@dataclass(eq=False)
class Match:
    record: Record
    passage: Passage
    copies: set[int] = field(default_factory=set)
    """Later records that have the same sentence. They are counted, not shown."""
    follows: Record | None = None
    """An earlier record that says much the same."""

    @cached_property
    def sentence(self) -> str:
        return _LINE_NUMBER.sub("", folded(self.record.text[self.passage.start : self.passage.end]))

    @cached_property
    def words(self) -> list[str]:
        return WORD.findall(self.sentence)

    @cached_property
    def stems(self) -> set[str]:
        return stems(self.sentence)

    @cached_property
    def codes(self) -> set[str]:
        return {value for value in values(self.stems) if len(value) >= _CODE_CHARS}

    def retells(self, earlier: "Match") -> bool:
        """It passes on the earlier sentence's code, or most of its words with no number changed."""
        if earlier.record.id >= self.record.id:
            return False
        shared, (fewer, more) = self.stems & earlier.stems, sorted(map(len, (self.stems, earlier.stems)))
        if self.words == earlier.words or (self.codes and self.codes <= shared and len(shared) > min(1, fewer - 1)):
            return True
        # Lines of code and logs resemble each other by chance, so a tool's output must be nearly the same.
        least = _COPIED_SHARE * more if self.record.kind == "result" else _RETOLD_SHARE * fewer
        ours, theirs = values(self.stems), values(earlier.stems)
        return len(shared) >= max(2, least, more / 4) and (ours <= theirs or theirs <= ours)


class Search:
    """One query."""

    def __init__(self, archive: Archive, project: str, kind: str = "") -> None:
        self._archive = archive
        self._kind = kind
        self._index = Index(archive, project, kind)
        self._records: dict[int, Record | None] = {}

    def run(self, query: str, limit: int) -> list[Match]:
        pool = self._pool(*self._index.candidates(query), limit)
        hits: list[Match] = []
        for match in pool:
            if len(hits) >= limit:
                break
            if not _is_counted(match, hits):
                self._place(match, pool, hits)
        for match in pool:
            _is_counted(match, hits[:limit])
        return hits[:limit]

    def _record(self, record_id: int) -> Record | None:
        if record_id not in self._records:
            self._records[record_id] = self._archive.record(record_id)
        return self._records[record_id]

    def _pool(self, terms: Sequence[Term], candidates: Sequence[int], limit: int) -> list[Match]:
        """The best passages of the likeliest records; among equals, the newest first."""
        pool: list[Match] = []
        chars, size = 0, _POOL_PER_HIT * limit
        for number, record in enumerate(filter(None, map(self._record, candidates[: max(_READ_RECORDS, 2 * limit)]))):
            if record.text != NOT_ARCHIVED and self._kind in ("", record.kind):
                scores = [match.passage.score for match in pool] or [0]
                to_beat = max(_WEAKEST_SHARE * scores[0], scores[-1] if len(pool) == size else 0)
                pool += (Match(record, passage) for passage in passages(record.text, terms, to_beat))
                pool = sorted(pool, key=lambda match: (-match.passage.score, -match.record.id))[:size]
            if (chars := chars + len(record.text)) > _READ_CHARS and number >= limit:
                break
        return [match for match in pool if match.passage.score >= _WEAKEST_SHARE * pool[0].passage.score]

    def _place(self, match: Match, pool: Sequence[Match], hits: list[Match]) -> None:
        """Appends `match`, after whatever it retells."""
        earlier = [other for other in pool if match.retells(other)] + self._origins(match)
        origin = min(earlier, key=lambda other: other.record.id, default=None)
        if origin:
            match.follows = origin.record
            if not _is_counted(origin, hits):
                _insert(origin, hits)
        if not _is_counted(match, hits):
            _insert(match, hits)

    def _origins(self, match: Match) -> list[Match]:
        """What it retells in the first records to use its own words, which need not match the query at all."""
        words = telling_words(match.sentence)
        telling = sorted(match.codes)[:4] or sorted(words, key=len)[-4:]
        terms = [Term((word,), len(word)) for word in telling]
        probes = [_near(telling), all_of([_near(telling), quoted(*match.words[:8])])]
        if match.record.kind not in ("call", "result") and len(telling) == 4:  # Prose adds words of its own.
            probes.insert(0, " OR ".join(map(_near, combinations(telling, 3))))
        for probe in probes if telling else ():  # Each is narrower than the one before.
            earliest = self._index.ids(probe, _PROBED, oldest=True, before=match.record.id)
            for record in filter(None, map(self._record, earliest)):
                earlier = (Match(record, passage) for passage in passages(record.text, terms)[:3])
                if found := list(filter(match.retells, earlier)):
                    return found
            if len(earliest) < _PROBED:
                break
        return []


def _near(words: Sequence[str]) -> str:
    return f"NEAR({' '.join(map(quoted, words))}, 20)"


def _insert(match: Match, hits: list[Match]) -> None:
    """At the end, or ahead of the first hit that retells it."""
    place = next((at for at, hit in enumerate(hits) if hit.retells(match)), len(hits))
    hits.insert(place, match)


def _is_counted(match: Match, hits: Sequence[Match]) -> bool:
    """Whether a hit already shows this passage, or the original of which it is a copy."""
    for hit in hits:
        if hit.record.id == match.record.id:
            start, end = hit.passage.shown(hit.record.text)
            if hit.words == match.words or (start <= match.passage.start and match.passage.end <= end):
                return True
        elif hit.record.id < match.record.id and hit.words == match.words and len(match.words) > 2:
            hit.copies.add(match.record.id)
            return True
    return False
