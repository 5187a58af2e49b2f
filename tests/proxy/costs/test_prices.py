import subprocess
import sys

import pytest

from proxy.costs.prices import Rates, cost, cost_parts, rates
from proxy.costs.usage import Usage

USAGE = Usage(input=100_000, cache_read=70_000, cache_write=20_000, cache_write_1h=5_000, output=1_000)


def test_each_kind_of_token_has_its_own_rate():
    parts = cost_parts("claude-opus-4-6", USAGE)
    assert (parts.input, parts.cache_read, parts.output) == pytest.approx((0.05, 0.035, 0.025))
    assert parts.cache_write == pytest.approx(0.015 * 6.25 + 0.005 * 10)
    assert cost("claude-opus-4-6", USAGE) == pytest.approx(0.25375)


@pytest.mark.parametrize(
    "name", ["claude-opus-5-6", "claude-opus-5-6[1m]", "anthropic/claude-opus-5.6", "us.anthropic.claude-opus-5-6-v1:0"]
)
def test_models_missing_from_the_library_come_from_our_table(name):
    assert rates(name) == Rates(4, 20, 0.2, 5, 8)


def test_long_prompts_pay_the_higher_tier():
    assert rates("gpt-5.5", input_tokens=272_000) == Rates(5, 30, 0.5, 5, 5)
    assert rates("gpt-5.5", input_tokens=272_001) == Rates(10, 45, 1, 10, 10)


def test_overrides_add_models_and_replace_single_rates():
    overrides = {"mine": {"input": 1, "output": 2}, "claude-opus-5-6": {"output": 1, "input": None}}
    assert cost("mine", Usage(input=1_000_000, output=500_000), overrides) == pytest.approx(2)
    assert rates("claude-opus-5-6[1m]", overrides) == Rates(4, 1, 0.2, 5, 8)
    assert rates("other", {"other": {"input": 1}}) is None


@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("no-such-model", USAGE),
        (None, USAGE),
        ("gpt-5.5", None),
        ("gpt-5.5", Usage()),
        ("gpt-5.5", Usage(input=10, cache_read=0)),
        ("gpt-5.5", Usage(input=10, output=1)),
        ("gpt-5.6-sol", Usage(input=10, cache_read=0, output=1)),
        ("gpt-5.5", Usage(input=10, cache_read=11, output=1)),
    ],
)
def test_unknown_stays_unknown(model, usage):
    assert cost(model, usage) is None


def test_a_missing_count_that_cannot_change_the_price_is_no_obstacle():
    assert cost("gpt-5.5", Usage(input=1000, cache_read=0, output=0)) == pytest.approx(0.005)
    assert cost("jev-latest", Usage(input=1_000_000)) == pytest.approx(0.042)


def test_the_price_library_loads_only_when_needed():
    script = "import sys, proxy.prices as p; p.rates('claude-opus-5-6'); sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
