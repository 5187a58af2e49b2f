import pytest

from proxy.costs.usage import Usage


def test_anthropic_counts_are_disjoint_so_the_total_is_their_sum():
    usage = {
        "input_tokens": 5,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 20, "ephemeral_5m_input_tokens": 10},
        "output_tokens": 7,
    }
    assert Usage.from_anthropic(usage) == Usage(135, 100, 30, 20, 7)


def test_openai_totals_already_include_the_cache():
    details = {"cached_tokens": 100, "cache_write_tokens": 30}
    expected = Usage(135, 100, 30, None, 7)
    assert Usage.from_responses({"input_tokens": 135, "input_tokens_details": details, "output_tokens": 7}) == expected
    assert Usage.from_chat({"prompt_tokens": 135, "prompt_tokens_details": details, "completion_tokens": 7}) == expected


@pytest.mark.parametrize("junk", [None, "12", True, -1, 1.5, float("nan"), float("inf"), 10**30, [], {}])
def test_junk_is_unknown(junk):
    fields = ["input_tokens", "output_tokens", "prompt_tokens", "cache_creation", "input_tokens_details"]
    for read in (Usage.from_anthropic, Usage.from_responses, Usage.from_chat):
        assert read(junk) == Usage()
        assert read(dict.fromkeys(fields, junk)) == Usage()


def test_a_count_that_was_not_reported_is_not_zero():
    assert Usage.from_anthropic({"input_tokens": 9.0, "output_tokens": 0}) == Usage(input=9, output=0)
