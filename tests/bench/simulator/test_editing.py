import pytest

from tests.bench.simulator.talk import BINDING, EDITING, UNBOUND, Messages, keeps_calling

THINKING = {"type": "clear_thinking_20251015", "keep": "all"}
THREADS, ON_DEMAND = "message-threads-2026-08-12", "compact-2026-09-04"


def clear(keep, **more):
    uses = {"trigger": {"type": "tool_uses", "value": 1}, "keep": {"type": "tool_uses", "value": keep}}
    return {"type": "clear_tool_uses_20250919", **uses, **more}


def edited(chat, *edits, **fields):
    return chat.send(EDITING, BINDING, context_management={"edits": edits}, **fields)


def cleared(simulator):
    return [turn for turn, result in enumerate(simulator.log[-1].prompt.results) if result.cleared]


def test_clearing_hides_old_results_and_keeps_thinking_valid(simulator):
    chat = Messages(simulator, 4)
    answer = edited(chat, THINKING, clear(1))
    (applied,) = answer["context_management"]["applied_edits"]
    assert cleared(simulator) == [0, 1, 2] and applied["cleared_tool_uses"] == 3
    assert answer["input_transformations"] == []
    counted = edited(chat, clear(1), path="/v1/messages/count_tokens")
    saved = counted["context_management"]["original_input_tokens"] - counted["input_tokens"]
    assert saved == applied["cleared_input_tokens"] > 2900
    assert edited(chat, clear(1), stream=True).events[-2]["context_management"] == {"applied_edits": [applied]}


@pytest.mark.parametrize(("counts", "expected"), [(False, [0]), (True, [0, 2])])
def test_both_readings_of_keep(simulator, counts, expected):
    simulator.options.excluded_tools_count_towards_keep = counts
    edited(Messages(simulator, 6, model=keeps_calling("Read", "Task")), clear(2, exclude_tools=["Task"]))
    assert cleared(simulator) == expected


@pytest.mark.parametrize("limit", ["trigger", "clear_at_least"])
def test_nothing_is_cleared_under_a_limit(simulator, limit):
    answer = edited(Messages(simulator, 4), clear(1, **{limit: {"type": "input_tokens", "value": 9000}}))
    assert answer["context_management"]["applied_edits"] == cleared(simulator) == []


def test_a_fixed_boundary_keeps_the_cache_and_a_moving_one_breaks_it(simulator):
    chat = Messages(simulator, 4, cache_control={"type": "ephemeral"})
    for keep in (1, 2, 2):
        chat.step(EDITING, context_management={"edits": [clear(keep)]})
    first, fixed, moved = (received.usage for received in simulator.log[-3:])
    assert fixed.cache_read == first.input > moved.cache_read


def test_bad_edits_are_refused(simulator):
    chat = Messages(simulator, 2)
    assert "must be the first edit" in edited(chat, clear(1), THINKING).error
    assert "Extra inputs" in chat.send(context_management={"edits": [clear(1)]}).error
    assert "Extra inputs" in edited(chat, clear(1, unknown=1)).error
    simulator.options.clear_tool_uses = "ignore"
    assert edited(chat, clear(1))["context_management"]["applied_edits"] == []
    simulator.options.clear_tool_uses = "reject"
    assert edited(chat, clear(1)).status == 400


def test_threshold_compaction_replaces_what_is_ahead_of_it(simulator):
    chat = Messages(simulator, 1)
    chat.result(0)["content"] = "x" * 200_000
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}}
    answer = chat.step("compact-2026-01-12", context_management={"edits": [edit]})
    assert [block["type"] for block in answer["content"]] == ["compaction", "thinking", "tool_use"]
    assert answer["usage"]["input_tokens"] < 2000 < 50_000 < answer["usage"]["iterations"][0]["input_tokens"]
    chat.result(0)["content"] = "never read again"
    chat.step()
    assert simulator.log[-1].prompt.texts("user", "summary") == ["The summary."]


@pytest.mark.parametrize("same", [True, False])
def test_kept_turns_are_valid_only_after_a_summary_of_what_they_saw(simulator, same):
    chat = Messages(simulator, 2)
    if not same:
        chat.result(0)["content"] = "other text"
    answer = chat.send(ON_DEMAND, messages=chat.messages[:3], compaction={"type": "summarize"})
    assert answer["stop_reason"] == "compaction"
    later = chat.send(messages=[{"role": "assistant", "content": answer["content"]}, *chat.messages[3:]])
    assert later.status == 200 if same else UNBOUND in later.error


def test_a_thread_continues_once_and_expires(simulator):
    chat = Messages(simulator)

    def continued(answer):
        thread = {"type": "continue", "previous_message_id": answer["id"]}
        result = {"type": "tool_result", "tool_use_id": answer["content"][-1]["id"], "content": "new"}
        return chat.send(
            THREADS, thread=thread, system=None, tools=[], messages=[{"role": "user", "content": [result]}]
        )

    first = chat.send(THREADS, thread={"type": "create"})
    second = continued(first)
    assert simulator.log[-1].prompt.texts("user") == ["The task."] and simulator.log[-1].signed_in == 1
    assert continued(first)["error"]["details"]["error_code"] == "thread_already_continued"
    simulator.clock.advance(300)
    late = continued(second)
    assert (late.status, late["error"]["details"]["error_code"]) == (404, "thread_not_found")
    refused = chat.send(THREADS, EDITING, thread={"type": "create"}, context_management={"edits": [clear(1)]})
    assert refused["error"]["details"]["error_code"] == "thread_unsupported_request"
