"""Each check for each profile and control. Anything short of a whole pass is a problem."""

from collections.abc import Iterator, Sequence

from bench.evaluation.continuity.run import CONTROLS, Trial
from bench.evaluation.continuity.scoring import Check
from bench.report.document import Cell, Report, Section, Table
from bench.report.figures import number
from bench.runs import Run


def build_report(run: Run) -> Report:
    found = {trial.name: trial for trial in run.results(Trial)}
    planned = [*run.manifest.settings["profiles"], *CONTROLS]
    trials = [found[name] for name in planned if name in found]
    missing = [f"{name} has no result, and a partial report is a failure." for name in planned if name not in found]
    groups = dict.fromkeys(check.group for trial in trials for check in trial.checks)
    rows: list[Sequence[str | Cell]] = [
        [group, *(_tally([check for check in trial.checks if check.group == group]) for trial in trials)]
        for group in groups
    ]
    rows += [
        ["Rollovers", *(number(trial.rollovers) for trial in trials)],
        ["Requests", *(number(trial.totals.requests) for trial in trials)],
        ["Input tokens", *(number(trial.totals.input_tokens) for trial in trials)],
    ]
    columns = ["Check", *(f"{trial.name} (control)" if trial.name in CONTROLS else trial.name for trial in trials)]
    problems = [*run.flaws(), *missing, *(problem for trial in trials for problem in _problems(trial))]
    data = {"passed": not problems, "trials": [trial.model_dump(mode="json") for trial in trials]}
    headline = [Table(columns, rows, "Checks passed. The controls are scripted, and must fail")]
    return Report("Continuity", run.manifest, headline, list(map(_section, trials)), data, problems)


def _tally(checks: Sequence[Check]) -> str | Cell:
    passed = sum(check.passed for check in checks)
    return Cell(f"{passed}/{len(checks)}", "good" if passed == len(checks) else "bad") if checks else "n/a"


def _problems(trial: Trial) -> Iterator[str]:
    failed = [check for check in trial.checks if not check.passed]
    if trial.name not in CONTROLS:
        yield from (f"{trial.name} failed: {check.group} ({check.detail})." for check in failed)
    elif all(check.group != CONTROLS[trial.name] for check in failed):
        yield f"The control {trial.name} passed a check that it must fail: {CONTROLS[trial.name]}."


def _section(trial: Trial) -> Section:
    rows = [
        (one.group, Cell("pass", "good") if one.passed else Cell("FAIL", "bad"), one.detail) for one in trial.checks
    ]
    return Section(trial.name, [Table(("Check", "Result", "Detail"), rows, "Every check", 3, folded=True)])
