from itertools import groupby, product
from math import nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.cuts import Tolerance, best_stretches
from policies.gate import context_tokens
from tests.support.planning import KeywordJudge, Session, source

LINES = source()
LOG = "\n".join(f"test shop::case_{number} ... ok" for number in range(60))


def three_results(policy):
    """One for the judge, a repeat of what it kept, and noise."""
    session = Session(KeywordJudge("step_0(", "step_1("), policy=policy)
    return [session.read("a.py", LINES), session.read("b.py", LINES[:24]), session.bash("cargo test", LOG)]


@pytest.mark.parametrize(
    ("policy", "reasons"),
    [
        ("sticky", [{"judge"}, {"repeat"}, {"noise"}]),
        ("dedupe", [set(), {"repeat"}, set()]),
        ("shadow", [set()] * 3),
        ("off", [set()] * 3),
    ],
)
def test_each_policy_runs_its_own_stages(policy, reasons):
    assert [sent.reasons for sent in three_results(policy)] == reasons


def test_shadow_records_what_sticky_would_cut():
    considered = [[(edit.first, edit.last) for edit in sent.decision.shadow] for sent in three_results("shadow")]
    assert considered == [sent.gaps for sent in three_results("sticky")]


def test_nothing_is_judged_below_the_gate_or_the_size_floor():
    assert Session().survey([("Bash", {"command": "cat a"}, ["\n".join(LINES)])])[0].spans == []
    assert Session(KeywordJudge(), min_judged_chars=10_000).read("a.py", LINES).is_whole


def gaps_for(scores, tolerance, line_scores=None):
    session = Session(KeywordJudge())
    [survey] = session.survey([("Bash", {"command": "cat a.py"}, ["\n".join(LINES)])])
    survey.line_scores = line_scores
    return [
        (cut.start + 1, cut.stop) for cut in session.planner.finish(session.context, survey, scores, tolerance).cuts
    ]


@pytest.mark.parametrize("score", [0.2, -0.1, 1.5, nan])
def test_a_span_with_a_high_or_senseless_score_or_none_is_kept(score):
    assert gaps_for({0: 0.0, 1: score, 2: 0.0, 99: 0.0}, Tolerance(0.1, 0)) == [(1, 12), (25, 36)]


def test_a_cut_must_pay_for_its_risk():
    assert gaps_for({1: 0.05}, Tolerance(0.1, 1_000)) == [(13, 24)]
    assert gaps_for({1: 0.05}, Tolerance(0.1, 10_000)) == []


def test_line_scores_stand_in_for_spans_only_if_the_verdict_arrived():
    by_line = dict.fromkeys(range(15, 30), 0.0)
    assert gaps_for({1: 1.0}, Tolerance(0.1, 1_000), by_line) == [(16, 30)]
    assert gaps_for({}, Tolerance(0.1, 1_000), by_line) == []


@given(st.lists(st.integers(-9, 9), max_size=8), st.integers(0, 12))
def test_the_chosen_stretches_are_the_best_possible(gains, cost):
    def worth(mask):
        gaps = sum(is_cut for is_cut, _ in groupby(mask))
        return sum(gain for gain, is_cut in zip(gains, mask, strict=True) if is_cut) - cost * gaps

    chosen = sum(sum(gains[start:stop]) - cost for start, stop in best_stretches(gains, cost))
    assert chosen == max(map(worth, product((False, True), repeat=len(gains))))


def test_the_gate_adds_an_estimate_of_what_is_new_to_the_reported_count():
    assert context_tokens(33_000, 30_000, 30_000, 50_000) == 51_000
    assert context_tokens(15_000, 15_000, 30_000, 50_000) == 25_000
    assert context_tokens(33_000, 30_000, 30_000, None) == 11_000
