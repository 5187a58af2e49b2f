import pytest

from tests.bench.simulator.talk import BINDING, UNBOUND, Messages, keeps_calling

DROP = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
DEFERRED = {"name": "Later", "input_schema": {}, "defer_loading": True}
ATTRIBUTION = {"type": "text", "text": "x-anthropic-billing-header: cc_version=1"}

IGNORED = {
    "a cache mark": lambda c: c.result(0).update(cache_control={"type": "ephemeral"}),
    "key order and 1.0": lambda c: c.spoken(0)[-1].update(input={"turn": 0, "a": 1.0}),
    "a padded text block": lambda c: c.messages[0].update(content=[{"type": "text", "text": " The task.\n"}]),
    "a blank text block": lambda c: c.messages[2]["content"].append({"type": "text", "text": " "}),
    "tool order": lambda c: c.body["tools"].reverse(),
    "an unused deferred tool": lambda c: c.body["tools"].append(DEFERRED),
    "attribution": lambda c: c.body.update(system=[ATTRIBUTION, {"type": "text", "text": c.body["system"]}]),
    "other parameters": lambda c: c.body.update(max_tokens=5, metadata={"user_id": "another"}),
    "the unsent result": lambda c: c.result(2).update(content="shortened"),
    "no oldest thinking": lambda c: c.spoken(0).pop(0),
    "no newest thinking": lambda c: c.spoken(2).pop(0),
}
CHANGED = {
    "a result": (lambda c: c.result(0).update(content=c.result(0)["content"][:-1]), 3),
    "a later result": (lambda c: c.result(1).update(is_error=True), 5),
    "a call": (lambda c: c.spoken(0)[-1]["input"].update(a=2), 3),
    "human text": (lambda c: c.messages[0].update(content="Another task."), 1),
    "the system prompt": (lambda c: c.body.update(system="other"), 1),
    "a tool's wording": (lambda c: c.body["tools"][0].update(description="other"), 1),
    "a new tool": (lambda c: c.body["tools"].append({**DEFERRED, "defer_loading": False}), 1),
    "a gap in the thinking": (lambda c: c.spoken(1).pop(0), 5),
    "a system message, folded": (lambda c: c.messages.insert(3, {"role": "system", "content": "news"}), 3),
}


@pytest.mark.parametrize("change", IGNORED)
def test_what_a_signature_ignores(simulator, change):
    chat = Messages(simulator, 3)
    IGNORED[change](chat)
    assert chat.send(BINDING)["input_transformations"] == []


@pytest.mark.parametrize("change", CHANGED)
def test_a_change_fails_the_first_block_after_it(simulator, change):
    chat = Messages(simulator, 3)
    apply, message = CHANGED[change]
    apply(chat)
    answer = chat.send()
    assert answer.status == 400
    assert answer.error.startswith(f"messages.{message}.content.0: Invalid `signature` in `thinking` block. {UNBOUND}")
    assert BINDING in answer.error and BINDING not in chat.send(BINDING).error


def test_drop_block_reports_each_dropped_block(simulator):
    chat = Messages(simulator, 3)
    chat.result(0)["content"] = "edited"
    assert chat.send(thinking=DROP).error.endswith("block_binding: Extra inputs are not permitted")
    assert chat.send(BINDING, thinking=DROP)["input_transformations"] == [
        {"type": "thinking_dropped", "path": f"messages.{i}.content.0", "reason": "prefix_binding_mismatch"}
        for i in (3, 5)
    ]
    assert (simulator.log[-1].signed_in, simulator.log[-1].signed_dropped) == (3, 2)


def test_putting_a_block_back_invalidates_those_made_without_it(simulator):
    chat = Messages(simulator, 1)
    removed = chat.spoken(0).pop(0)
    chat.step()
    chat.spoken(0).insert(0, removed)
    assert UNBOUND in chat.send().error


def test_older_models_check_less(simulator):
    optional, old = (Messages(simulator, 2) for _ in range(2))
    for chat, model in ((optional, "claude-opus-5-5"), (old, "claude-sonnet-4-6")):
        chat.body.update(model=model, thinking={"type": "adaptive"})
        chat.step()
        chat.result(0)["content"] = "edited"
    assert old.send().status == 200
    assert UNBOUND in optional.send().error
    simulator.options.enforce_optional_binding = False
    assert [(t["type"], t["reason"]) for t in optional.send(BINDING)["input_transformations"]] == [
        ("thinking_dropped", "model_binding_mismatch"),
        ("thinking_dropped", "model_binding_mismatch"),
        ("thinking_mismatch_allowed", "prefix_binding_mismatch"),
    ]


def test_damaged_blocks_have_their_own_errors(simulator):
    chat = Messages(simulator, 2, model=keeps_calling("Read", redacted=True))
    assert chat.spoken(1).pop(1)["type"] == "redacted_thinking"
    assert "in the latest assistant message cannot be modified" in chat.send().error
    chat.spoken(0)[0]["signature"] = "AAAA"
    assert chat.send().error.endswith("Invalid `signature` in `thinking` block")
