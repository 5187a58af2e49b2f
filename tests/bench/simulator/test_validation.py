import pytest

from tests.bench.simulator.talk import Messages, post

SYSTEM = {"role": "system", "content": "news"}
REFUSED = {
    "were found without `tool_result`": lambda c: c.messages[2].update(content="no result"),
    "immediately after": lambda c: c.messages[2]["content"].insert(0, {"type": "text", "text": "first"}),
    "unexpected `tool_use_id`": lambda c: c.result(0).update(tool_use_id="toolu_other"),
    "must be non-empty": lambda c: c.result(0).update(content=[{"type": "text", "text": ""}]),
    "requires the `wait_20261101`": lambda c: c.result(0).update(status="running"),
    "must follow a `user` message": lambda c: c.messages.insert(0, SYSTEM),
    'Unexpected role "system"': lambda c: (c.messages.append(SYSTEM), c.body.update(model="claude-sonnet-5")),
    "prefill": lambda c: c.messages.append({"role": "assistant", "content": "{"}),
    "temperature": lambda c: c.body.update(temperature=0),
    "forced tool use": lambda c: c.body.update(tool_choice={"type": "any"}),
    "max_tokens": lambda c: c.body.pop("max_tokens"),
    "missing or mistyped": lambda c: c.body.update(messages=[7]),
    "prompt is too long": lambda c: setattr(c.simulator.options, "context_tokens", 1500),
}


@pytest.mark.parametrize("error", REFUSED)
def test_refusals(simulator, error):
    chat = Messages(simulator, 1)
    REFUSED[error](chat)
    answer = chat.send()
    assert (answer.status, answer["error"]["type"]) == (400, "invalid_request_error")
    assert error in answer.error
    assert answer["request_id"] == answer.headers["request-id"]


def test_a_running_call_takes_more_results(simulator):
    chat = Messages(simulator, 1, tools=[{"type": "wait_20261101", "name": "wait"}])
    chat.result(0)["status"] = "running"
    chat.step()
    chat.messages[-1]["content"].append({**chat.result(0), "status": "completed", "content": "finished \ud83c"})
    chat.step()
    assert simulator.log[-1].prompt.results[-1].text == "finished \ud83c"


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", {}, 400),
        (b"[]", {}, 400),
        (b"{}", {"content-encoding": "zstd"}, 400),
        (b"{}", {"content-encoding": "compress"}, 415),
    ],
)
def test_unreadable_bodies(simulator, body, headers, status):
    assert post(simulator, "/v1/messages", body, headers).status == status


def test_keys_are_checked_when_listed(simulator):
    simulator.options.api_keys = {"key"}
    assert [Messages(simulator).send(key=key).status for key in ("key", "other")] == [200, 401]
