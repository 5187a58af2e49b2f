"""History search: the passages that match a query, with an original always ahead of its copies and retellings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from proxy.archive import Archive, Record
from proxy.archive.entries import NOT_ARCHIVED
from proxy.archive.erasures import WORD
from proxy.memory.index import Index, Term, all_of, quoted
from proxy.memory.passages import Passage, folded, passages
from proxy.memory.words import stems, telling_words, values

_READ_RECORDS = 40
_READ_CHARS = 400_000
_WEAKEST_SHARE = 0.3
"""Of the best score. Below it a hit is noise that would only cost tokens."""
_RETOLD_SHARE = 0.6
_COPIED_SHARE = 0.7
_CODE_CHARS = 5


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
        return folded(self.record.text[self.passage.start : self.passage.end])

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
        self._index = Index(archive, project, kind)
        self._records: dict[int, Record | None] = {}

    def run(self, query: str, limit: int) -> list[Match]:
        terms, candidates = self._index.candidates(query)
        pool = sorted(self._matches(terms, candidates), key=lambda match: (-match.passage.score, -match.record.id))
        pool = [match for match in pool[: 10 * limit] if match.passage.score >= _WEAKEST_SHARE * pool[0].passage.score]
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

    def _matches(self, terms: Sequence[Term], candidates: Sequence[int]) -> Iterator[Match]:
        chars = 0
        for number, record in enumerate(filter(None, map(self._record, candidates[:_READ_RECORDS]))):
            text = record.text
            if text != NOT_ARCHIVED:
                # The index stems a few words in ways that `passages` cannot follow. The opening then stands in.
                yield from (Match(record, one) for one in passages(text, terms) or [Passage(0, 0, min(len(text), 99))])
            if (chars := chars + len(text)) > _READ_CHARS and number >= 8:
                return

    def _place(self, match: Match, pool: Sequence[Match], hits: list[Match]) -> None:
        """Appends `match`, after whatever it retells."""
        earlier = (other for other in (*pool, *self._origins(match)) if match.retells(other))
        origin = min(earlier, key=lambda other: other.record.id, default=None)
        if origin:
            match.follows = origin.record
            if not _is_counted(origin, hits):
                _insert(origin, hits)
        if not _is_counted(match, hits):
            _insert(match, hits)

    def _origins(self, match: Match) -> Iterator[Match]:
        """The first records to use the sentence's own words, which need not match the query at all."""
        telling = sorted(match.codes) or sorted(telling_words(match.sentence), key=len)[-3:]
        if not telling:
            return
        near = f"NEAR({' '.join(map(quoted, telling[:4]))}, 20)"
        probes = [near] if match.codes else [near, all_of([near, quoted(*match.words[:12])])]
        terms = [Term((word,), 4 if word in telling else 1) for word in telling_words(match.sentence)[:12]]
        found = {one for probe in probes for one in self._index.ids(probe, 2, oldest=True, before=match.record.id)}
        for record in filter(None, map(self._record, sorted(found))):
            yield from (Match(record, passage) for passage in passages(record.text, terms)[:2])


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
