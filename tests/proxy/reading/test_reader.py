"""A reader with a memory finds exactly what a fresh one does."""

import json
import random
from dataclasses import replace

import pytest

from proxy.base.jsonspans import NotJson
from proxy.dialects import MESSAGES
from proxy.reading.reader import Reader


def found_by(reader, raw):
    request = reader.read(MESSAGES, raw)
    return [replace(item, rendered=None) for item in request.items], request.spans, request.system, request.fields


def test_memory_changes_nothing_as_histories_grow_shrink_and_shift():
    chance, reader, history = random.Random(5), Reader(), []
    for step in range(300):
        history.append(chance.choice([{"role": "user", "content": f"turn {step}"}, 1, 12, "text", [], None]))
        if chance.random() < 0.1:
            history[chance.randrange(len(history))] = chance.choice([1, 12, {"role": "assistant", "content": "edit"}])
        if chance.random() < 0.03:
            del history[chance.randrange(len(history)) :]
        body = {"system": "s" * chance.choice([1, 1, 9]), "messages": history, "model": step}
        raw = json.dumps(body, indent=chance.choice([None] * 9 + [1]))
        assert found_by(reader, raw) == found_by(Reader(), raw)
        assert [json.loads(raw[start:end]) for start, end in found_by(reader, raw)[1]] == history


@pytest.mark.parametrize("ending", ["", ",]}", "]", "]} x", "}]}"])
def test_a_known_opening_does_not_make_a_broken_body_valid(ending):
    reader, opening = Reader(), '{"messages":[' + ",".join(['{"role":"user"}'] * 40)
    reader.read(MESSAGES, opening + "]}")
    with pytest.raises(NotJson):
        reader.read(MESSAGES, opening + ending)


@pytest.mark.parametrize(
    ("texts", "side_call", "human_turns"),
    [
        (["Fix it.", None, "<task-notification>Done.</task-notification>", None, "Go on."], None, 2),
        (["Fix it.", None, "[SUGGESTION MODE: Guess.]"], "suggestion", 1),
        (["Fix it.", None, "[SUGGESTION MODE: Guess.]", None, "Go on."], None, 2),
        (["Generate a title for this conversation:\n", "Fix it."], "title", 0),
        (["quota"], "helper", 0),
        (["<system-reminder>This is a side question from the user.</system-reminder>Why?"], "helper", 1),
    ],
)
def test_a_side_call_is_told_from_a_turn_of_the_conversation(texts, side_call, human_turns):
    history = [{"role": "user" if text else "assistant", "content": text or "Done."} for text in texts]
    request = Reader().read(MESSAGES, json.dumps({"messages": history}))
    assert (request.side_call, request.items[-1].human_turns) == (side_call, human_turns)
