"""Planned omissions, and whether one pays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, log1p
from typing import NamedTuple


class Cut(NamedTuple):
    """Omit lines `start` up to `stop` of a view. `why` is said in the marker; `risk` is in characters."""

    start: int
    stop: int
    reason: str
    why: str
    score: float | None = None
    risk: float = 0.0


@dataclass(frozen=True, slots=True)
class Tolerance:
    """How a judge's probabilities become cuts."""

    max_probability: float
    """No span that is likelier than this to be needed is cut."""
    miss_cost_chars: float
    """What hiding a needed span costs, as the number of characters that would have to be saved to pay for it."""

    def risk(self, probability: float) -> float:
        """The expected cost of hiding a span, in characters. One that is likely needed is likely needed twice."""
        if not 0 <= probability <= self.max_probability:
            return inf
        return -log1p(-min(probability, 0.999)) * self.miss_cost_chars


def lines_of(cuts: list[Cut]) -> set[int]:
    return {line for cut in cuts for line in range(cut.start, cut.stop)}


def best_stretches(gains: Sequence[float], gap_cost: float) -> Iterator[tuple[int, int]]:
    """The (start, stop) stretches of `gains` with the greatest total, if each costs `gap_cost`. Last first."""
    outside, inside = 0.0, -inf
    choices = []
    for gain in gains:
        closes, extends = inside > outside, inside >= outside - gap_cost
        choices.append((closes, extends))
        outside, inside = inside if closes else outside, (inside if extends else outside - gap_cost) + gain
    stop = len(gains) if inside > outside else None
    for index in reversed(range(len(gains))):
        closes, extends = choices[index]
        if stop is None:
            stop = index if closes else None
        elif not extends:
            yield index, stop
            stop = index if closes else None
