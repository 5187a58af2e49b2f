import json

import pytest
import zstandard

from tests.bench.simulator.talk import Responses, output_for, post


def test_zstd_under_a_chatgpt_path(simulator):
    body = json.dumps({"model": "gpt-6.3-astra", "input": "hello", "stream": True}).encode()
    answer = post(simulator, "/backend-api/codex/responses", zstandard.compress(body), {"content-encoding": "zstd"})
    assert (answer.events[0]["type"], answer.events[-1]["type"]) == ("response.created", "response.completed")
    assert simulator.log[0].body == body


def test_calls_and_outputs_must_pair(simulator):
    chat = Responses(simulator, 1)
    assert "No tool output found" in chat.send(input=chat.items[:-1]).error
    assert "No tool call found for function call output" in chat.send(input=[chat.items[0], chat.items[-1]]).error


def test_only_the_finished_reasoning_item_is_valid(simulator):
    chat = Responses(simulator)
    items = [event["item"] for event in chat.send(stream=True).events if "item" in event]
    partial, whole = (item for item in items if item["type"] == "reasoning")
    assert chat.send(input=[*chat.items, whole]).status == 200
    assert chat.send(input=[*chat.items, partial])["error"]["code"] == "invalid_encrypted_content"


def test_reasoning_is_bound_only_on_request(simulator):
    chat = Responses(simulator, 2)
    chat.items[3]["output"] = "edited"
    assert chat.send().status == 200 and simulator.log[-1].signed_in == 2
    simulator.options.bind_reasoning = True
    assert chat.send()["error"]["code"] == "invalid_encrypted_content"


@pytest.mark.parametrize("store", [True, False])
def test_only_a_stored_response_can_be_continued(simulator, store):
    chat = Responses(simulator, store=store, instructions="Not inherited.")
    first = chat.send()
    second = chat.send(previous_response_id=first["id"], input=[output_for(first)], instructions=None)
    if store:
        prompt = simulator.log[-1].prompt
        assert (prompt.system, len(prompt.history), prompt.results[0].text) == ("", 3, "output")
    else:
        assert second["error"]["code"] == "previous_response_not_found"


def test_the_cache_hits_at_message_ends_until_it_expires(simulator):
    chat = Responses(simulator, 4)
    sizes = [received.usage.input for received in simulator.log]
    assert [received.usage.cache_read for received in simulator.log] == [0, *sizes[:-1]]
    chat.items[6]["output"] += "!"
    usage = chat.send()["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] == sizes[1]
    assert usage["input_tokens_details"]["cache_write_tokens"] == usage["input_tokens"] - sizes[1]
    assert chat.send(prompt_cache_key="other")["usage"]["input_tokens_details"]["cached_tokens"] == 0
    simulator.clock.advance(1800)
    assert chat.send()["usage"]["input_tokens_details"]["cached_tokens"] == 0


def test_older_models_cache_in_steps_with_no_write_charge(simulator):
    Responses(simulator, 2, model="gpt-5.5")
    first, second = (received.usage for received in simulator.log)
    assert (second.cache_read, second.cache_write) == (first.input // 128 * 128, 0)


@pytest.mark.parametrize("way", ["endpoint", "threshold", "trigger"])
def test_compaction_leaves_a_summary_and_no_results(simulator, way):
    chat = Responses(simulator, 2)
    before = chat.send("/v1/responses/input_tokens")["input_tokens"]
    if way == "endpoint":
        chat.items = chat.send("/v1/responses/compact")["output"]
    elif way == "threshold":
        chat.items += chat.send(context_management=[{"type": "compaction", "compact_threshold": 2000}])["output"][:1]
    else:
        chat.items += chat.send(input=[*chat.items, {"type": "compaction_trigger"}])["output"]
    assert chat.send()["usage"]["input_tokens"] < before - 2000
    assert (simulator.log[-1].prompt.texts("summary"), simulator.log[-1].prompt.results) == (["The summary."], [])


def test_chat_completions_pair_and_report_usage_only_when_asked(simulator):
    def send(*messages, **fields):
        return post(simulator, "/v1/chat/completions", {"model": "any", "messages": messages, **fields})

    Responses(simulator)
    task = {"role": "user", "content": "The task."}
    spoken = send(task)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": spoken["tool_calls"][0]["id"], "content": "output"}
    assert "must be followed by tool messages" in send(task, spoken, task).error
    assert "must be a response to a preceding message" in send(task, result).error
    streamed = send(task, spoken, result, stream=True)
    assert streamed.raw.endswith(b"data: [DONE]\n\n") and not any("usage" in event for event in streamed.events)
