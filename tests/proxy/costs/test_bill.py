import pytest

from proxy.costs.bill import added_cost, measured_chars_per_token, miss_cost, resized
from proxy.costs.prices import Rates
from proxy.costs.usage import Usage

RATE = Rates(input=4, output=20, cache_read=0.2, cache_write=5, cache_write_1h=8)
MILLION = 1_000_000


def test_text_taken_out_and_put_back_gives_the_usage_that_was_reported():
    reported = Usage(7_010, 5_000, 2_000, 2_000, 30)
    trimmed = resized(reported, 5_510, 4_000, dialect="messages")
    assert trimmed == Usage(5_510, 4_000, 1_500, 1_500, 30)
    assert resized(trimmed, 7_010, 5_000, dialect="messages") == reported


@pytest.mark.parametrize(
    ("usage", "dialect", "fresh"),
    [
        (Usage(7_000, 5_000, 2_000, 0, 0), "messages", 5),
        (Usage(7_000, 5_000, 2_000, 2_000, 0), "messages", 8),
        (Usage(7_000, 0, 0, 0, 0), "messages", 4),
        (Usage(7_000, 5_000, 0, None, 0), "responses", 4),
    ],
)
def test_added_text_is_priced_as_the_requests_own_new_text_was(usage, dialect, fresh):
    assert added_cost(RATE, usage, MILLION, 0, dialect=dialect) == pytest.approx(fresh)
    assert added_cost(RATE, usage, MILLION, MILLION, dialect=dialect) == pytest.approx(0.2)


def test_a_miss_is_priced_at_its_own_lifetime():
    assert [miss_cost(RATE, MILLION, lifetime) for lifetime in (300, 3_600)] == pytest.approx([4.8, 7.8])


def test_too_few_or_implausible_growths_measure_nothing():
    assert measured_chars_per_token([(4_000, 1_000), (100, 1), (4_000, 0)]) == 4
    assert measured_chars_per_token([(4_000, 1_000)], least_samples=2) is None
    assert measured_chars_per_token([(4_000, 10)]) is measured_chars_per_token([]) is None
