import pytest

from bench.runs import Budget, BudgetStop
from bench.runs.live import evidence_of, live_endpoint
from proxy.costs.usage import Usage
from proxy.errors import LimpetError

PRICES = {"priced": {"input": 1_000, "output": 10_000, "cache_write_1h": 2_000}}
USED = Usage(100, 0, 0, 0, 10)


@pytest.fixture
def reopen(tmp_path):
    return lambda limit=2.0: Budget(tmp_path / "budget.jsonl", limit, PRICES)


def test_the_worst_case_is_reserved_and_only_usage_is_spent(reopen):
    budget = reopen()
    first = budget.reserve("priced", 500, 50)
    assert first.usd == pytest.approx(1.5)
    with pytest.raises(BudgetStop, match="--max-cost-usd 2"):
        budget.reserve("priced", 500, 50)
    assert budget.settle(first, USED) == pytest.approx(0.2)
    budget.release(budget.reserve("priced", 500, 50))
    assert reopen().spent_usd == pytest.approx(0.2)
    with pytest.raises(BudgetStop):
        reopen(1.6).reserve("priced", 500, 50)


def test_a_reservation_that_a_dead_process_left_blocks_until_it_is_charged(reopen):
    reopen().reserve("priced", 100, 10)
    later = reopen()
    with pytest.raises(BudgetStop, match="unsettled"):
        later.reserve("priced", 1, 1)
    later.charge_unsettled()
    later.reserve("priced", 1, 1)
    assert later.spent_usd == pytest.approx(0.3)


@pytest.mark.parametrize("usage", [None, Usage(input=100)])
def test_missing_usage_blocks(reopen, usage):
    budget = reopen()
    assert budget.settle(budget.reserve("priced", 100, 10), usage) is None
    with pytest.raises(BudgetStop, match="unsettled"):
        budget.check()


def test_an_unknown_price_blocks(reopen):
    with pytest.raises(BudgetStop, match="price of 'mystery' is unknown"):
        reopen().reserve("mystery", 1, 1)


def test_a_torn_last_line_is_dropped_and_other_damage_is_refused(reopen, tmp_path):
    budget, path = reopen(), tmp_path / "budget.jsonl"
    budget.settle(budget.reserve("priced", 100, 10), USED)
    path.write_bytes(path.read_bytes() + b'{"event": "rese')
    budget.settle(budget.reserve("priced", 100, 10), USED)
    assert reopen().spent_usd == pytest.approx(0.4)
    path.write_bytes(b"?\n" + path.read_bytes())
    with pytest.raises(LimpetError, match="damaged"):
        reopen().check()


def test_a_providers_key_goes_to_no_other_host_and_no_other_host_is_live(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "invented")
    assert live_endpoint("anthropic").key == "invented"
    with pytest.raises(LimpetError, match="--key-env"):
        live_endpoint("anthropic", "http://127.0.0.1:1")
    kinds = [evidence_of(False, None), evidence_of(True, None), evidence_of(True, "http://127.0.0.1:1")]
    assert kinds == ["simulated", "live", "rehearsal"]
