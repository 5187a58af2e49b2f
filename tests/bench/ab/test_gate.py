import json
import shutil

import pytest

from tests.support.ab import made_up_run, plan_of, source  # noqa: F401
from tests.support.commands import limpet

ARMS = ("baseline", "sticky", "native", "compaction")
AT_THE_LIMITS = {"cost": 0.9, "seconds": 11.5}


def write_run(folder, changes=lambda trial: {}, *, arms=ARMS, trials=30, evidence="live", **options):
    def outcome(trial):
        return (AT_THE_LIMITS if trial.arm == "sticky:local" else {}) | changes(trial)

    made_up_run(folder, plan_of("rewrite", *arms, trials=trials, judges=["local"], **options), outcome, evidence)
    return folder


def unmet(*words):
    ran = limpet("bench", "gate", *words, "--json")
    verdict = json.loads(ran.out)
    names = [check["name"] for cell in verdict["cells"] for check in cell["checks"] if not check["is_met"]]
    assert (ran.status, verdict["is_recommended"]) == ((1, False) if names else (0, True))
    return names


def only(arm, repeats=1_000, **outcome):
    return lambda trial: outcome if trial.arm == arm and trial.repeat < repeats else {}


def test_a_candidate_exactly_at_every_limit_passes(tmp_path):
    def one_failure_in_fifty(trial):
        failed = {"status": "failed", "cost": 0.0} if trial.repeat == 0 else {}
        return failed if trial.arm == "sticky:local" else {}

    run = write_run(tmp_path, one_failure_in_fifty, trials=50)
    assert unmet(run) == []
    assert "has earned a recommendation" in limpet("bench", "gate", run).out


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (only("native", cost=0.999), ["cost per success against native"]),
        (only("baseline", seconds=9.99), ["p90 latency against baseline"]),
        (only("compaction", 1, status="invalid"), ["attempts in compaction"]),
        (only("baseline", 1, verdict="fail"), ["protocol"]),
        (only("sticky:local", 1, verdict="incomplete"), ["protocol"]),
        (only("baseline", 1, cost=None), ["cost per success against baseline"]),
        (
            only("sticky:local", 1, status="failed", cost=0.0),
            [f"success against {arm}" for arm in ("baseline", "native", "compaction")],
        ),
        (only("native", status="failed"), []),
    ],
)
def test_each_check_stands_alone(tmp_path, changes, expected):
    assert unmet(write_run(tmp_path, changes)) == expected


@pytest.mark.parametrize("evidence", ["simulated", "rehearsal"])
def test_only_live_evidence_counts(tmp_path, evidence):
    assert "live evidence" in unmet(write_run(tmp_path, evidence=evidence))


def test_every_declared_cell_and_control_needs_its_own_attempts(tmp_path):
    run = write_run(tmp_path, arms=("baseline", "sticky", "native"), trials=45)
    assert "attempts in compaction" in unmet(run)
    assert unmet(run, "--cell", "anthropic/rewrite/warm:native") == []
    assert "live evidence" in unmet(run, "--cell", "anthropic/rewrite/warm:native", "--cell", "anthropic/coding/warm")


def test_openai_needs_both_continuations_and_compaction(tmp_path):
    lacking = unmet(write_run(tmp_path, arms=("baseline", "sticky"), provider="openai"))
    assert {"attempts in continuation", "attempts in websocket", "attempts in compaction"} < set(lacking)


def test_like_runs_are_pooled_and_copies_and_unlike_runs_are_not(tmp_path):
    first, second = (write_run(tmp_path / name, trials=15) for name in "ab")
    assert unmet(first, second) == []
    assert "attempts in baseline" in unmet(first, shutil.copytree(first, tmp_path / "copy"))
    assert unmet(first, write_run(tmp_path / "other", trials=15, model="claude-sonnet-5-6")) == ["sound runs"]


@pytest.mark.parametrize("pattern", ["end.json", "trials/00001*/result.json"])
def test_a_partial_run_fails(tmp_path, pattern):
    next(write_run(tmp_path, trials=31).glob(pattern)).unlink()
    assert unmet(tmp_path) == ["sound runs"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--candidate", "head-tail"], "never be recommended"),
        (["--candidate", "snapshot:local"], "never be recommended"),
        (["--cell", "anthropic/coding"], "PROVIDER/WORKLOAD/CACHE"),
        (["--cell", "anthropic/coding/warm:websocket"], "no 'websocket'"),
        ([], "not a benchmark run"),
    ],
)
def test_wrong_usage_is_explained(tmp_path, words, cause):
    ran = limpet("bench", "gate", tmp_path, *words)
    assert ran.status == 2 and cause in ran.err
