"""Builds the report of any kind of run, and writes it out."""

import importlib
import json
import re
from pathlib import Path

from bench.report.document import Cell, Report
from bench.report.formats import headline_markdown, markdown, page, terminal
from bench.runs import Run
from proxy.base.private import write_private
from proxy.errors import CheckFailed, LimpetError

BUILDERS = {
    "ab": "bench.ab.report",
    "continuity": "bench.evaluation.continuity.report",
    "handoff": "bench.evaluation.handoff.report",
    "horizon": "bench.evaluation.horizon.report",
}
"""By `Manifest.kind`, the module whose `build_report(run)` works the report out from the files of the run."""


def build_report(run: Run) -> Report:
    if run.manifest.kind not in BUILDERS:
        raise LimpetError(f"{run.folder} holds a kind of run that this release cannot report: {run.manifest.kind!r}.")
    report: Report = importlib.import_module(BUILDERS[run.manifest.kind]).build_report(run)
    return report


def write_report(report: Report, folder: Path) -> None:
    texts = {"json": json.dumps(report.as_json(), indent=1) + "\n", "md": markdown(report), "html": page(report)}
    try:
        for suffix, text in texts.items():
            write_private(folder / f"report.{suffix}", text.encode(errors="replace"))
    except OSError as error:
        raise LimpetError(f"cannot write the report in {folder}: {error.strerror}.") from error


def print_report(report: Report, folder: Path, *, as_json: bool = False) -> None:
    """The last step of a command: it raises `CheckFailed` if the report has problems."""
    from rich.console import Console

    if as_json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        problems = [Cell(problem, "bad") for problem in report.problems]
        Console().print(terminal([*report.headline, report.evidence, *problems]))
        Console().print(terminal([f"Full report: {folder / 'report.html'} (also .md and .json)"]), soft_wrap=True)
    if report.problems:
        raise CheckFailed("the run is not sound evidence; its report lists the problems.")


def update_block(path: Path, report: Report) -> None:
    """Replaces what stands between `<!-- bench:KIND -->` and `<!-- /bench:KIND -->`, and no other byte."""
    opening, closing = (f"<!-- {mark}bench:{report.manifest.kind} -->".encode() for mark in ("", "/"))
    line = rb"(?:^|(?<=\A\xef\xbb\xbf))%s[ \t]*(\r?\n)(.*?)^%s"
    try:
        old = path.read_bytes()
        found = re.search(line % (re.escape(opening), re.escape(closing)), old, re.DOTALL | re.MULTILINE)
        if found is None:
            marks = f"a line {opening.decode()} and a later line {closing.decode()}"
            raise LimpetError(f"{path} needs {marks}, in UTF-8, to mark where the figures go.")
        block = f"{headline_markdown(report)}\n".encode().replace(b"\n", found[1])
        mode = path.stat().st_mode
        write_private(path.resolve(), old[: found.start(2)] + block + old[found.end(2) :])  # All of it or none.
        path.chmod(mode)
    except OSError as error:
        raise LimpetError(f"cannot update {path}: {error.strerror}.") from error
