import pytest

from proxy.costs.usage import Usage
from tests.support.transcripts import CodexLog, read_all


@pytest.fixture
def read(tmp_path):
    return lambda log: read_all(log.write(tmp_path / "rollout.jsonl"))[0]


def sizes(recording):
    return [(request.upto, request.usage and request.usage.input) for request in recording.requests]


@pytest.mark.parametrize("order", ["usage call result", "call usage result", "call result usage"])
def test_usage_finds_its_request_wherever_the_version_logs_it(read, order):
    log = CodexLog()
    log.say("user", "go")
    log.add("event_msg", type="token_count", info=None)
    for number in (1, 2):
        for step in order.split():
            if step == "usage":
                log.usage(number * 100, cached=50)
                log.records.append(log.records[-1])
            else:
                getattr(log, step)(f"call_{number}", "text")
    (recording,) = read(log)
    assert sizes(recording) == [(1, 100), (3, 200)]
    assert recording.requests[0].usage == Usage(100, 50, None, None, 10)
    assert (recording.model, recording.project, recording.system) == ("gpt-5.6-sol", "acme/shop", "Be brief.")


def exchange(log, prompt, tokens):
    log.say("user", prompt)
    log.say("assistant", f"did {prompt}")
    log.usage(tokens)


def test_a_compaction_replaces_the_history(read):
    log = CodexLog()
    exchange(log, "one", 900)
    history = [{"type": "compaction", "encrypted_content": "x"}]
    log.add("compacted", message="", replacement_history=history)
    log.usage(950)
    exchange(log, "two", 100)
    before, after = read(log)
    assert (sizes(before), sizes(after), after.items[:1]) == ([(1, 900)], [(2, 100)], history)


def test_a_rollback_drops_whole_turns(read):
    log = CodexLog()
    exchange(log, "one", 100)
    exchange(log, "two", 200)
    log.say("user", "<turn_aborted>")
    log.add("event_msg", type="thread_rolled_back", num_turns=1)
    exchange(log, "three", 210)
    before, after = read(log)
    assert (sizes(before), sizes(after), after.inherited) == ([(1, 100), (3, 200)], [(1, 100), (3, 210)], 1)


def test_an_answer_still_being_written_is_left_out(read):
    log = CodexLog()
    exchange(log, "one", 100)
    log.say("user", "two")
    log.call("call_1")
    (recording,) = read(log)
    assert (sizes(recording), len(recording.items)) == ([(1, 100)], 3)


def test_early_rollouts_have_no_envelope_times_or_usage(read):
    log = CodexLog()
    log.say("user", "go")
    log.call("call_1")
    log.result("call_1", "text")
    log.records = [{"id": "x"}, {"record_type": "state"}, *(record["payload"] for record in log.records[2:])]
    (recording,) = read(log)
    assert (sizes(recording), recording.requests[0].at, recording.model) == ([(1, None)], None, None)
