"""Asks the archive's FTS5 index about one project, doing a bounded amount of work however large it is.

FTS5's own ranking reads every record that has any word of the query, so it slows as the archive grows.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from proxy.archive import Archive
from proxy.archive.erasures import WORD
from proxy.archive.records import scope_word
from proxy.memory.words import stem, telling_words

MOST_QUERY_WORDS = 10
MOST_TERMS = 8
_LISTED = 400
"""A word in more records than this is common: it is looked up only together with others."""
_PAIR_SCAN = 5_000
_PAIR_WEIGHT = 0.5
_FINALISTS = 64


class Term(NamedTuple):
    words: tuple[str, ...]
    """One word, or two that the query has side by side."""
    weight: float


def quoted(*words: str) -> str:
    """A phrase of FTS5. Only letters and digits go in, so no text can be read as its syntax."""
    return '"' + " ".join(WORD.findall(" ".join(words))) + '"'


def all_of(phrases: Iterable[str]) -> str:
    return " AND ".join(phrases)


class Index:
    def __init__(self, archive: Archive, project: str, kind: str = "") -> None:
        self._archive = archive
        self._scope = scope_word(project, kind)

    def ids(self, expression: str, limit: int = -1, *, oldest: bool = False, before: int = 2**62) -> list[int]:
        """The records that match, newest first unless `oldest`."""
        [(listed,)] = self._archive.query(
            "SELECT group_concat(rowid) FROM (SELECT rowid FROM search WHERE search MATCH ? AND rowid < ?"
            f" ORDER BY rowid {'ASC' if oldest else 'DESC'} LIMIT ?)",
            *(f'({expression}) AND "{self._scope}"', before, limit),
        )
        return sorted(map(int, listed.split(",")), reverse=not oldest) if listed else []

    def any(self) -> bool:
        return bool(self.ids(quoted(self._scope), 1))

    def candidates(self, query: str) -> tuple[list[Term], list[int]]:
        """The query's terms that occur at all, and the records that have most of them, best first."""
        every = WORD.findall(query[:4_000].lower())
        words = list({stem(word): word for word in telling_words(" ".join(every)) or every}.values())
        words = sorted(words, key=lambda word: (word.isalpha(), -len(word)))[
            :MOST_QUERY_WORDS
        ]  # The likeliest to be rare.
        listed = {word: ids for word in words if (ids := self.ids(quoted(word), _LISTED))}
        if not listed:
            return [], []
        recent = self.ids(quoted(self._scope), _LISTED)
        total = self._estimate(recent, recent[0])
        counts = {word: min(total, self._estimate(ids, recent[0])) for word, ids in listed.items()}
        kept = sorted(counts, key=counts.__getitem__)[:MOST_TERMS]
        weights = {word: math.log(1 + (total + 1) / counts[word]) for word in kept}
        found = {Term((word,), weights[word]): set(listed[word]) for word in kept}
        earliest = self._complete(found, [word for word in kept if len(listed[word]) == _LISTED])
        for pair in dict.fromkeys(pairwise(every)):
            if set(pair) <= weights.keys() and len(found) < 2 * MOST_TERMS:
                is_cheap = min(counts[word] for word in pair) < _PAIR_SCAN
                term = Term(pair, _PAIR_WEIGHT * sum(weights[word] for word in pair))
                found[term] = set(self.ids(quoted(*pair), _LISTED) if is_cheap else ())
        return list(found), list(dict.fromkeys([*earliest, *self._ranked(found)]))

    def _estimate(self, newest: Sequence[int], last: int) -> float:
        """How many records match, going by how densely the newest matches lie."""
        return len(newest) if len(newest) < _LISTED else _LISTED * last / (last - newest[-1] + 1)

    def _complete(self, found: dict[Term, set[int]], common: Sequence[str]) -> list[int]:
        """Adds the common words' older matches where they count. Returns the first records to have every word."""
        rare = " OR ".join(quoted(*term.words) for term in found if term.words[0] not in common)
        together = self.ids(all_of(map(quoted, common)), _LISTED // 4) if len(common) > 1 else []
        for term, ids in found.items():
            if term.words[0] in common:
                ids.update(together, self.ids(f"({rare}) AND {quoted(*term.words)}", 2 * _LISTED) if rare else ())
        return self.ids(all_of(quoted(*term.words) for term in found), 3, oldest=True)

    def _ranked(self, found: dict[Term, set[int]]) -> list[int]:
        """A long record has many words by chance, so its score is damped."""
        scores: Counter[int] = Counter()
        for term, ids in found.items():
            scores.update(dict.fromkeys(ids, round(term.weight * 1_000)))
        best = sorted(scores, key=lambda record: (scores[record], record), reverse=True)[:_FINALISTS]
        sizes = dict(self._archive.query(f"SELECT id, chars FROM records WHERE id IN ({','.join(map(str, best))})"))
        return sorted(sizes, key=lambda record: (-scores[record] / math.log(2_000 + sizes[record]), -record))
