"""The plots of an A/B report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

from bench.ab.comparison import Comparison
from bench.ab.result import TrialResult
from bench.ab.summary import COST_PARTS, Summary
from bench.report import Chart, plots
from bench.report.stats import Interval

_DIFFERENCES = {
    "cost_per_success": ("Cost per success", "% against baseline; left is better"),
    "success": ("Task success", "points against baseline; right is better"),
    "cache_write_tokens": ("Cache writes", "% against baseline"),
    "seconds": ("Wall time", "% against baseline; left is better"),
}
_MOST_CONTEXT_CHARTS = 2


def differences(comparison: Comparison) -> Iterator[Chart]:
    for measure, (title, unit) in _DIFFERENCES.items() if comparison.paired else ():
        rows = {arm: _in_percent(getattr(paired, measure)) for arm, paired in comparison.paired.items()}
        shown = {arm: row for arm, row in rows.items() if row or comparison.summaries[arm].passed}
        yield Chart(plots.intervals(shown, title=f"{title}, with 95% intervals", x_label=unit))


def cost_split(comparison: Comparison) -> Chart:
    bars = {arm: _cost_parts(summary) for arm, summary in comparison.summaries.items()}
    return Chart(plots.stacked_bars(bars, title="What a trial's cost paid for", x_label="US dollars, mean"))


def contexts(comparison: Comparison) -> Iterator[Chart]:
    """For the workloads that take most input."""
    by_size = sorted(comparison.workloads.items(), key=lambda named: -_most_input(named[1]))
    for workload, one in by_size[:_MOST_CONTEXT_CHARTS]:
        first_trials = {arm: one.trials[arm][0] for arm in comparison.trials if arm in one.trials}
        title = f"Context by request: {workload}, first trial"
        yield Chart(plots.lines(_lines(first_trials), title=title, x_label="request", y_label="input tokens"))


def _lines(trials: Mapping[str, TrialResult]) -> dict[str, list[plots.Point]]:
    """A line that would hide an earlier one is only named, which keeps each arm's colour from chart to chart."""
    lines: dict[str, list[plots.Point]] = {}
    for arm, trial in trials.items():
        sizes = (request.context for request in trial.requests if not request.error)
        points = [plots.Point(number, size) for number, size in enumerate(sizes, 1)]
        twin = next((name for name, drawn in lines.items() if drawn and _is_alike(points, drawn)), None)
        lines[f"{arm} (as {twin})" if twin else arm] = [] if twin else points
    return lines


def _is_alike(ours: Sequence[plots.Point], theirs: Sequence[plots.Point]) -> bool:
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(math.isclose(a.y or 0, b.y or 0, rel_tol=0.01) for a, b in pairs)


def _most_input(comparison: Comparison) -> float:
    return max(summary.means["input_tokens"] or 0 for summary in comparison.summaries.values())


def _cost_parts(summary: Summary) -> dict[str, float | None]:
    is_known = summary.means["cost"] is not None
    parts = (*COST_PARTS, "judge")
    return {part.replace("_", " "): summary.means[f"{part}_cost"] if is_known else None for part in parts}


def _in_percent(share: Interval | None) -> Interval | None:
    return share and Interval(share.value * 100, *(None if end is None else end * 100 for end in astuple(share)[1:]))
