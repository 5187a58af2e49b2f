"""The prefix check tells a client's edits apart, and conversations are told by their history."""

import pytest

from tests.support.dialogue import Dialogue


def strip_thinking(talk):
    for message in talk.history[1::2]:
        message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


def move_marks_and_reshape(talk):
    talk.history[0]["content"] = [{"text": " Fix the bug.\n", "type": "text", "cache_control": {"type": "ephemeral"}}]
    talk.fields["system"] = [
        {"type": "text", "text": "x-anthropic-billing-header: cch=2"},
        {"type": "text", "text": "S"},
    ]
    talk.fields["tools"] = [*reversed(talk.body["tools"]), {"name": "Late", "input_schema": {}, "defer_loading": True}]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (move_marks_and_reshape, ("stable", None)),
        (lambda talk: talk.fields.update(system="Another."), ("client_edit", "system")),
        (lambda talk: talk.fields.update(tools=talk.body["tools"][:1]), ("client_edit", "tools")),
        (lambda talk: talk.history[4]["content"][0].update(content="Changed."), ("client_edit", "messages.4")),
        (lambda talk: talk.history[0].update(content="Changed."), ("client_edit", "messages.0")),
        (strip_thinking, ("client_edit", "messages.1")),
    ],
)
async def test_a_change_by_the_client_is_named(start, simulator, change, verdict):
    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url, system="S")
        talk.headers["x-claude-code-session-id"] = "one"
        for name in ("alpha", "beta", "gamma"):
            await talk.read(name)
        change(talk)
        await talk.send()
        rows = [row for row in proxy.requests() if not row.resent]
    assert (rows[-1].prefix, rows[-1].prefix_where) == verdict
    assert len({row.conversation for row in rows}) == 1


async def test_conversations_that_open_alike_stay_apart_and_a_fork_stays_with_its_history(start, simulator):
    async with start() as proxy:
        one, other = (Dialogue(simulator, proxy.url) for _ in range(2))
        one.headers["x-claude-code-session-id"], other.headers["x-claude-code-session-id"] = "one", "other"
        await one.call(("ls", "a"))
        await other.call(("ls", "b"))
        await one.say("Go on.")
        await other.say("Go on.")
        one.headers["x-claude-code-session-id"] = "fork"
        await one.send()
        rows = proxy.requests()
    assert [row.prefix for row in rows] == ["first", "first", "stable", "stable", "stable"]
    assert [row.conversation == rows[0].conversation for row in rows] == [True, False, True, False, True]
