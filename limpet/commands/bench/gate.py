"""`limpet bench gate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from limpet.options import AsJson
from limpet.terminal import print_json
from proxy.errors import CheckFailed

if TYPE_CHECKING:
    from bench.ab.gate import Verdict
    from bench.report import Table

_CELL = (
    "PROVIDER/WORKLOAD/CACHE[:CONTROL,...], such as anthropic/coding/warm:native. Repeat it for several. "
    "Default: every cell that the runs planned, with all of the provider's controls."
)


def command(
    run_dirs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR", help="Runs of `limpet bench ab`.")],
    candidate: Annotated[str, typer.Option(metavar="ARM", help="The arm to recommend.")] = "sticky:local",
    cell: Annotated[list[str] | None, typer.Option("--cell", metavar="CELL", help=_CELL)] = None,
    as_json: AsJson = False,
) -> None:
    """Decide from live runs whether a setting has earned a recommendation."""
    from bench.ab.gate import Submission, candidate_label, judge_cell, parse_cell, planned_cells
    from bench.ab.report import read_plan
    from bench.report import print_blocks
    from bench.runs import open_run
    from bench.runs.directory import MANIFEST

    runs = (open_run(folder) for folder in run_dirs if (folder / MANIFEST).exists())
    own_tasks = [name for run in runs for name in read_plan(run).tasks]
    label, declared = candidate_label(candidate), [parse_cell(text, own_tasks) for text in cell or ()]
    submissions = [Submission.of(open_run(folder)) for folder in run_dirs]
    verdicts = [judge_cell(one, label, submissions) for one in declared or planned_cells(submissions)]
    met = sum(verdict.is_met for verdict in verdicts)
    is_recommended = 0 < met == len(verdicts)
    if as_json:
        cells = [verdict.as_json() for verdict in verdicts]
        print_json({"candidate": label, "is_recommended": is_recommended, "cells": cells})
    else:
        closing = [f"{label} has earned a recommendation for these cells, and no others."] * is_recommended
        print_blocks([*map(_shown, verdicts), *closing])
    if not is_recommended:
        raise CheckFailed(f"{label} is not recommended: {met} of {len(verdicts)} cell(s) meet the gate.")


def _shown(verdict: "Verdict") -> "Table | str":
    """With no live evidence every other check fails too, and listing them would say nothing more."""
    from bench.report import Cell, Table

    if not verdict.checks[0].is_met:
        return f"{verdict.cell}: not met. {verdict.checks[0].detail}."
    words = {True: Cell("met", "good"), False: Cell("not met", "bad")}
    rows = [(check.name, words[check.is_met], check.detail) for check in verdict.checks]
    return Table(("Check", "Result", "Evidence"), rows, f"{verdict.cell}: {words[verdict.is_met]}", text_columns=3)
