"""Released helpers of the planner and the local judge, which cut line by line and now choose among whole units."""

from collections.abc import Iterator, Sequence
from math import inf

from policies.planner import Survey
from policies.spans import DEFINITION, Span


def landmarks(survey: Survey, spans: list[Span]) -> set[int]:
    """The signatures and headings in `spans`. The rules keep every other landmark out of a span."""
    return {line for span in spans for line in range(*span) if DEFINITION.match(survey.view.bodies[line])}


MAX_LISTED_FILES = 30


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
