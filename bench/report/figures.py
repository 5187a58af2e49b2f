"""Figures as text. A missing one reads "unknown"."""

from collections.abc import Callable

from bench.report.stats import Interval
from proxy.insight.wording import UNKNOWN


def number(value: float | None, places: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{places}f}"


def dollars(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"${value:,.{0 if not value else 2 if value >= 10 else 3 if value >= 0.01 else 5}f}"


def percent(share: float | None, *, signed: bool = False) -> str:
    """`share` runs from 0 to 1."""
    if share is None:
        return UNKNOWN
    rounded = round(share * 100, 1) or 0.0  # Never "-0.0".
    return f"{rounded:{'+' if signed and rounded else ''}.1f}%"


def interval(estimate: Interval | None, show: Callable[[float], str] = percent) -> str:
    if estimate is None:
        return UNKNOWN
    if estimate.low is None or estimate.high is None:
        return show(estimate.value)
    return f"{show(estimate.value)} ({show(estimate.low)} to {show(estimate.high)})"
