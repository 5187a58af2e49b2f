from bench.ab.validation import validation
from tests.support.ab import plan_of


def test_a_plan_that_saves_too_little_in_the_simulator_is_said_to_fail_the_gate():
    data, blocks = validation(plan_of("buried-evidence", "baseline", "dedupe"), None)
    (warning,) = data["warnings"]
    assert "dedupe would fail the gate in anthropic/buried-evidence/warm: simulated cost per success" in warning
    assert "--trials 30" in warning and "--arm native,compaction" in warning
    assert warning in map(str, blocks)


def test_a_plan_that_could_pass_gets_no_warning():
    data, _ = validation(plan_of("near-identical", "baseline", "dedupe", "native", "compaction", trials=30), None)
    assert data["warnings"] == [] and data["gate"][0]["reasons"] == []
