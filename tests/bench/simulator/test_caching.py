import pytest

from tests.bench.simulator.talk import Messages, keeps_calling

MARK, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def cached(simulator, turns, mark=MARK):
    return Messages(simulator, turns, model=keeps_calling("Read", thinking=None), cache_control=mark)


def test_each_request_reads_what_the_last_one_wrote(simulator):
    cached(simulator, 3)
    first, second, third = (received.usage for received in simulator.log)
    assert (first.cache_read, second.cache_read, third.cache_read) == (0, first.input, second.input)
    assert third.cache_write == third.input - second.input > 1000


def test_an_edit_falls_back_to_an_earlier_entry(simulator):
    chat = cached(simulator, 4)
    chat.result(1)["content"] += "!"
    assert chat.send()["usage"]["cache_read_input_tokens"] == simulator.log[1].usage.input


@pytest.mark.parametrize(("mark", "lifetime"), [(MARK, 300), (HOUR, 3600)])
def test_a_hit_renews_the_lifetime(simulator, mark, lifetime):
    chat = cached(simulator, 0, mark)
    hits = []
    for idle in (0, 0.6, 0.6, 1):
        simulator.clock.advance(idle * lifetime)
        hits.append(chat.send()["usage"]["cache_read_input_tokens"] > 0)
    assert hits == [False, True, True, False]


@pytest.mark.parametrize(("added", "hit"), [(19, True), (20, False)])
def test_a_read_looks_back_twenty_positions(simulator, added, hit):
    chat = cached(simulator, 0)
    chat.send()
    chat.messages.append({"role": "user", "content": [{"type": "text", "text": "more"}] * added})
    assert (chat.send()["usage"]["cache_read_input_tokens"] > 0) == hit


@pytest.mark.parametrize(
    "change",
    [{"key": "other"}, {"model": "claude-sonnet-5-6"}, {"tool_choice": {"type": "none"}}, {"speed": "fast"}],
    ids=lambda change: next(iter(change)),
)
def test_settings_that_lose_the_messages(simulator, change):
    assert cached(simulator, 2).send(**change)["usage"]["cache_read_input_tokens"] == 0


def test_key_order_in_a_call_matters_to_the_cache(simulator):
    chat = cached(simulator, 3)
    chat.spoken(0)[-1]["input"] = {"turn": 0, "a": 1}
    assert chat.send()["usage"]["cache_read_input_tokens"] == simulator.log[0].usage.input


def test_writes_are_split_by_lifetime_and_short_prefixes_are_not_cached(simulator):
    chat = cached(simulator, 0)
    usage = chat.send(tools=[], system=[{"type": "text", "text": "s" * 4000, "cache_control": HOUR}])["usage"]
    assert usage["cache_creation"] == {"ephemeral_1h_input_tokens": 1003, "ephemeral_5m_input_tokens": 6}
    assert (usage["input_tokens"], usage["cache_creation_input_tokens"]) == (0, 1009)
    assert chat.send(system="short")["usage"]["cache_creation_input_tokens"] == 0


@pytest.mark.parametrize(("marks", "error"), [([MARK] * 4, "A maximum of 4"), ([MARK, HOUR], "must not come after")])
def test_bad_marks_are_refused(simulator, marks, error):
    system = [{"type": "text", "text": "s", "cache_control": mark} for mark in marks]
    assert error in cached(simulator, 0).send(system=system).error


def test_counting_leaves_the_cache_alone(simulator):
    chat = cached(simulator, 0)
    counted = chat.send(path="/v1/messages/count_tokens")["input_tokens"]
    assert chat.send()["usage"]["cache_creation_input_tokens"] == counted
