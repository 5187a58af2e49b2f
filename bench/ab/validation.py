"""What `--validate` prints. It writes nothing, so it can never be taken for evidence."""

from dataclasses import asdict, astuple
from typing import Any

from bench.ab.estimate import OUTPUT_TOKENS, estimate
from bench.ab.forecast import Forecast, forecast
from bench.ab.plan import Plan
from bench.ab.result import total
from bench.report import Cell, Table, dollars, number

_BASIS = (
    f"Each arm is priced like the baseline, at list prices, with {OUTPUT_TOKENS} output tokens a reply and the fewest "
    "requests that solve the task. Pauses, compactions and a remote judge add to that. No provider was called, and "
    "this is not evidence."
)


def validation(plan: Plan, max_cost_usd: float | None) -> tuple[dict[str, Any], list[str | Cell | Table]]:
    """As JSON, and for the terminal."""
    if plan.tasks:
        return _of_own_tasks(plan)
    cells = estimate(plan)
    trials, requests = sum(cell.trials for cell in cells), sum(cell.requests for cell in cells)
    low, high = total(cell.cached_usd for cell in cells), total(cell.uncached_usd for cell in cells)
    rows = [(one.model, one.workload, one.cache, *_figures(*astuple(one)[3:])) for one in cells]
    columns = ("Model", "Workload", "Cache", "Trials", "Requests", "If cached", "If never cached")
    caption = f"Driver {plan.driver}; arms {', '.join(plan.labels)}"
    table = Table(columns, [*rows, ("Total", "", "", *_figures(trials, requests, low, high))], caption, text_columns=3)
    warnings = []
    if low is None:
        warnings.append("A price is unknown, so a live run would send nothing. Add it under [prices] in --config.")
    elif max_cost_usd is not None and max_cost_usd < low:
        warnings.append(f"--max-cost-usd {max_cost_usd:g} would stop the run early.")
    gate = forecast(plan)
    warnings += _failures(gate)
    passes = [f"{one.candidate} could pass the gate in {one.cell}, as simulated." for one in gate if not one.reasons]
    figures = {"trials": trials, "requests": requests, "cached_usd": low, "uncached_usd": high}
    described = {"evidence": "none", "plan": plan.model_dump(mode="json"), "cells": list(map(asdict, cells))}
    return described | figures | {"gate": list(map(asdict, gate)), "warnings": warnings}, [
        table,
        _BASIS,
        *passes,
        *(Cell(text, "bad") for text in warnings),
    ]


def _of_own_tasks(plan: Plan) -> tuple[dict[str, Any], list[str | Cell | Table]]:
    trials, gate = len(plan.schedule()), forecast(plan)
    rows = [(name, str(task.repo), task.check) for name, task in plan.tasks.items()]
    table = Table(("Task", "Repository", "Check"), rows, f"Driver {plan.driver}; arms {', '.join(plan.labels)}", 3)
    basis = f"That is {number(trials)} trials. Their cost is unknown until one has run. No client was started."
    described = {"evidence": "none", "plan": plan.model_dump(mode="json"), "trials": trials}
    warnings = _failures(gate)
    return described | {"gate": list(map(asdict, gate)), "warnings": warnings}, [table, basis, *warnings]


def _failures(gate: list[Forecast]) -> list[str]:
    return [
        f"{one.candidate} would fail the gate in {one.cell}: {'; '.join(one.reasons)}." for one in gate if one.reasons
    ]


def _figures(trials: int, requests: int, low: float | None, high: float | None) -> tuple[str, ...]:
    return number(trials), number(requests), dollars(low), dollars(high)
