"""Planned omissions, and whether one pays."""

from dataclasses import dataclass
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
