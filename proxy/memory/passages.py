"""Finds the places in a record that best match a query. The index only knows which records do."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from proxy.memory.index import Term
from proxy.memory.words import stem

PASSAGE_CHARS = 320
_REACH = 110
"""A short sentence is shown with this much on each side."""
_NEARBY_WEIGHT = 0.4
_RIVAL_SHARE = 0.6
_PLACES = 16
_ACCENTED = re.compile("[À-ɏ]")
_BREAK = re.compile(r"\n|[.!?](?= )")


@dataclass(frozen=True, slots=True)
class Passage:
    score: float
    start: int
    end: int
    """The matching sentence or line, or part of a long one."""

    def shown(self, text: str) -> tuple[int, int]:
        """With the whole lines around it that fit, or else with what is near in its own line."""
        reach = min(_REACH, (PASSAGE_CHARS - (self.end - self.start)) // 2)
        low, high = max(0, self.start - reach), min(len(text), self.end + reach)
        line_start = folded(text[low : self.start]).find("\n") if low else -1
        line_end = folded(text[self.end : high + 2]).replace(" \n", "\n\0").rfind("\n") if high < len(text) else -1
        return low + line_start + 1, min(high, self.end + line_end) if line_end >= 0 else high


def folded(text: str) -> str:
    """As the index reads it: no case, accents or escaped spaces. Every character keeps its place."""
    if not text.isascii():
        text = _ACCENTED.sub(lambda letter: unicodedata.normalize("NFD", letter[0])[0], text)
    if "\\" in text:
        text = text.replace("\\n", " \n").replace("\\t", "  ").replace("\\r", "  ")
    return text.lower()


@lru_cache(maxsize=256)
def _pattern(words: tuple[str, ...]) -> re.Pattern[str]:
    """It opens with a literal, which `re` finds many times faster than a word boundary."""
    roots = [re.escape(stem(folded(word))) for word in words]
    endings = [r"[a-z]{0,6}" if word.isalpha() and len(word) > 2 else "" for word in words]
    rest = "".join(rf"[\W_]{{1,8}}{root}{ending}" for root, ending in zip(roots[1:], endings[1:], strict=True))
    return re.compile(rf"{roots[0]}(?<![^\W_]{roots[0]}){endings[0]}{rest}(?![^\W_])")


def passages(text: str, terms: Sequence[Term], to_beat: float = 0) -> list[Passage]:
    """Best first. Sentences are tried around the rarest terms, so the work is bounded."""
    plain = folded(text)
    every = ((_pattern(term.words), term.weight) for term in sorted(terms, key=lambda term: -term.weight))
    present = [(pattern, weight) for pattern, weight in every if pattern.search(plain)]
    found: list[Passage] = []
    best = sum(weight for _, weight in present)
    for pattern, weight in present:
        if best <= to_beat or len(found) >= _PLACES:
            break
        for hit in islice(pattern.finditer(plain), _PLACES):
            if not any(one.start <= hit.start() < one.end for one in found):
                start, end = _sentence(plain, hit.start())
                found.append(Passage(_score(plain, start, end, present), start, end))
                to_beat = max(to_beat, _RIVAL_SHARE * found[-1].score)
        best -= (1 - _NEARBY_WEIGHT) * weight  # A sentence that is still untried can at best be near this term.
    if not present:  # The index stems a few words in ways that `_pattern` cannot follow.
        return [Passage(0, *_sentence(plain, 0))]
    return sorted(found, key=lambda passage: (-passage.score, passage.start))


def _sentence(plain: str, at: int) -> tuple[int, int]:
    low = max(0, at - PASSAGE_CHARS // 2)
    start = max(low, plain.rfind("\n", low, at) + 1, *(plain.rfind(stop, low, at) + 1 for stop in (". ", "? ", "! ")))
    stop = _BREAK.search(plain, at, start + PASSAGE_CHARS)
    return start, stop.start() + (stop[0] != "\n") if stop else min(len(plain), start + PASSAGE_CHARS)


def _score(plain: str, start: int, end: int, patterns: Sequence[tuple[re.Pattern[str], float]]) -> float:
    low, high = max(0, start - _REACH), end + _REACH
    return sum(
        weight if pattern.search(plain, start, end) else _NEARBY_WEIGHT * weight
        for pattern, weight in patterns
        if pattern.search(plain, low, high)
    )
