import pytest

from tests.bench.simulator.talk import Messages

MARK, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def is_warm_after(chat, seconds, **fields):
    chat.simulator.clock.advance(seconds)
    return chat.send(**fields)["usage"]["cache_read_input_tokens"] > 0


def test_a_refresh_renews_the_cache_without_running_the_model(simulator):
    chat = Messages(simulator, cache_control=MARK)
    chat.send()
    simulator.clock.advance(270)
    refresh = chat.send(max_tokens=0)
    assert (refresh["content"], refresh["stop_reason"], refresh["usage"]["output_tokens"]) == ([], "max_tokens", 0)
    assert len(simulator.turns) == 1 and is_warm_after(chat, 270)


def test_a_late_refresh_is_billed_as_a_whole_write(simulator):
    chat = Messages(simulator, cache_control=MARK)
    chat.send()
    assert not is_warm_after(chat, 301, max_tokens=0)
    assert simulator.log[1].usage.cache_write == simulator.log[0].usage.cache_write > 0


@pytest.mark.parametrize(
    "fields",
    [
        {"stream": True},
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"output_config": {"format": {"type": "json_schema", "schema": {}}}},
        {"tool_choice": {"type": "any"}},
        {"tool_choice": {"type": "tool", "name": "Read"}},
        {"compaction": {"type": "summarize"}},
    ],
)
def test_what_needs_output_is_refused_in_a_refresh(simulator, fields):
    answer = Messages(simulator).send(**{"model": "claude-haiku-4-5", "max_tokens": 0} | fields)
    assert answer.status == 400 and "max_tokens: 0" in answer.error


@pytest.mark.parametrize("extends", [False, True])
def test_an_hours_mark_extends_a_live_entry_only_as_an_option(simulator, extends):
    simulator.options.hour_mark_extends = extends
    chat = Messages(simulator, cache_control=MARK)
    chat.send()
    assert is_warm_after(chat, 270, max_tokens=0, cache_control=HOUR)
    assert is_warm_after(chat, 1_000) is extends
