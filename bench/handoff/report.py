"""Each dimension before the total. What was unsupported or not run keeps that name, and is never a zero."""

from collections.abc import Iterator, Mapping, Sequence

from bench.handoff import fixture
from bench.handoff.run import Outcome, Trial
from bench.handoff.scenarios import COUNTER, SCENARIOS, WEIGHTS
from bench.handoff.systems import FullReplay, Limpet
from bench.report.document import Cell, Report, Section, Table
from bench.report.figures import number
from bench.runs import Run

_CONTROL_FAILS = ("CB-03", "CB-08")
_ABOUT = (
    "This is our own run of the ContinuityBench v0.1 scenarios, on our own fixture, in which the notes that the agent "
    "saves are scripted. It is no leaderboard result. For scale, Lians reports 10 of 10 facts, none stale, in 231 "
    "tokens on its own, different fixture."
)
Scores = dict[str, float | str]


def dimensions(scenarios: Mapping[str, Outcome]) -> Scores:
    """A dimension's weight times the share of its checks that passed, if all its scenarios ran."""
    scores: Scores = {}
    for dimension, weight in WEIGHTS.items():
        own = [scenarios[name] for name, scenario in SCENARIOS.items() if scenario.dimension == dimension]
        passed = [passed for outcome in own for _, passed in outcome.checks]
        absent = [outcome.status for outcome in own if outcome.status in ("UNSUPPORTED", "NOT_RUN")]
        scores[dimension] = min(absent) if absent else weight * sum(passed) / len(passed)
    return scores


def total(scores: Scores) -> tuple[float, int]:
    """The points won, and the points that were assessed."""
    assessed = {name: score for name, score in scores.items() if not isinstance(score, str)}
    return sum(assessed.values()), sum(WEIGHTS[name] for name in assessed)


def build_report(run: Run) -> Report:
    trials = run.results(Trial)
    systems = {trial.system: trial for trial in trials if trial.scenarios}
    scores = {name: dimensions(trial.scenarios) for name, trial in systems.items()}
    sizes = {name: None if one.handoff is None else COUNTER.count(one.handoff) for name, one in systems.items()}
    labels = [f"{name} (control)" if name == FullReplay.name else name for name in systems]
    rows = [
        [f"{name.capitalize()}, of {weight}", *(_points(own[name]) for own in scores.values())]
        for name, weight in WEIGHTS.items()
    ]
    rows += [["Total", *map(_total, scores.values())], ["Handoff, tokens", *map(number, sizes.values())]]
    headline = [
        Table(["Dimension", *labels], rows, "Deterministic, with no model: our own run on our own fixture"),
        _model_table(trials),
    ]
    data = {
        "about": _ABOUT,
        "replay_tokens": COUNTER.count(fixture.transcript().as_text()),
        "systems": {
            name: {
                "dimensions": scores[name],
                "total": dict(zip(("points", "assessed"), total(scores[name]), strict=True)),
                "handoff_tokens": sizes[name],
                **trial.model_dump(mode="json", include={"scenarios", "handoff"}),
                "model_runs": [one.model_run.model_dump() for one in trials if one.system == name and one.model_run],
            }
            for name, trial in systems.items()
        },
    }
    sections = [Section("About", [_ABOUT]), *(_section(trial, trials) for trial in systems.values())]
    return Report("Handoff", run.manifest, headline, sections, data, [*run.flaws(), *_problems(systems)])


def _points(score: float | str) -> str:
    return score if isinstance(score, str) else f"{round(score, 1):g}"


def _total(scores: Scores) -> str:
    points, assessed = total(scores)
    if not assessed:
        return "none assessed"
    return f"{_points(points)} of {assessed}" + ("" if assessed == sum(WEIGHTS.values()) else " assessed")


def _problems(systems: Mapping[str, Trial]) -> Iterator[str]:
    for name, trial in systems.items():
        for scenario, outcome in trial.scenarios.items():
            if name == Limpet.name and outcome.status == "FAIL":
                yield f"Limpet failed {scenario}."
            if name == FullReplay.name and scenario in _CONTROL_FAILS and outcome.status == "PASS":
                yield f"The control passed {scenario}, which it must fail."


def _model_table(trials: Sequence[Trial]) -> Table:
    rows = []
    for name in dict.fromkeys(trial.system for trial in trials):
        runs = [trial.model_run for trial in trials if trial.system == name and trial.model_run]
        counts = ([one.correct for one in runs], [one.stale for one in runs])
        rows.append([name, *(", ".join(map(str, each)) or "NOT_RUN" for each in counts)])
    columns = ("System", f"Correct, of {len(fixture.answers().facts)}", "Stale")
    return Table(columns, rows, "Model-mediated: every run of a model that answers from the handoff")


def _section(trial: Trial, trials: Sequence[Trial]) -> Section:
    tones = {"PASS": Cell("PASS", "good"), "FAIL": Cell("FAIL", "bad")}
    rows: list[Sequence[str | Cell]] = [
        [
            f"{name} {SCENARIOS[name].title}",
            tones.get(outcome.status, outcome.status),
            outcome.error or "; ".join(f"{'' if passed else 'NOT: '}{check}" for check, passed in outcome.checks),
        ]
        for name, outcome in trial.scenarios.items()
    ]
    runs = (one.model_run for one in trials if one.system == trial.system)
    replies = [[one.reply, number(one.input_tokens), number(one.seconds, 2)] for one in runs if one]
    blocks = [
        Table(("Scenario", "Result", "Checks"), rows, text_columns=3),
        Table(("Reply", "Input tokens", "Seconds"), replies, "Every model run", folded=True),
    ]
    return Section(trial.system, blocks)
