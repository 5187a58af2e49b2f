"""Plain HTTP conversations with the simulator."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass

from bench.simulator import Call, Reply

BINDING = "thinking-binding-controls-2026-08-01"
EDITING = "context-management-2025-06-27"
UNBOUND = "The block is bound to a different conversation"


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    raw: bytes

    def __getitem__(self, name):
        return json.loads(self.raw)[name]

    @property
    def error(self):
        return self["error"]["message"]

    @property
    def events(self):
        return [json.loads(line[6:]) for line in self.raw.splitlines() if line.startswith(b"data: {")]


def post(simulator, path, body, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", simulator.port)) as connection:
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def keeps_calling(*names, **reply):
    """A model that calls these tools in rotation, for ever."""

    def model(prompt):
        if prompt.compacting:
            return Reply("The summary.")
        return Reply(calls=[Call(names[prompt.turns % len(names)], {"a": 1, "turn": prompt.turns})], **reply)

    return model


def result_text(turn):
    return f"result {turn} " + "x" * 4000


class Messages:
    """A Claude conversation in which message 2n+1 is the model's nth call and message 2n+2 its result."""

    def __init__(self, simulator, turns=0, *, model=None, **fields):
        self.simulator = simulator
        simulator.model = model or keeps_calling("Read")
        self.messages = [{"role": "user", "content": "The task."}]
        tools = [{"name": name, "description": name, "input_schema": {"type": "object"}} for name in ("Read", "Task")]
        self.body = {"model": "claude-opus-5-6", "max_tokens": 100, "system": "s" * 4000, "tools": tools, **fields}
        for _ in range(turns):
            self.step()

    def send(self, *betas, path="/v1/messages", key="key", **fields):
        headers = {"anthropic-beta": ",".join(betas), "x-api-key": key, "anthropic-version": "2026-10-21"}
        return post(self.simulator, path, {"messages": self.messages, **self.body, **fields}, headers)

    def step(self, *betas, **fields):
        answer = self.send(*betas, **fields)
        assert answer.status == 200, answer.raw
        text = result_text(len(self.messages) // 2)
        result = {"type": "tool_result", "tool_use_id": answer["content"][-1]["id"], "content": text}
        self.messages += [{"role": "assistant", "content": answer["content"]}, {"role": "user", "content": [result]}]
        return answer

    def result(self, turn):
        return self.messages[2 * turn + 2]["content"][0]

    def spoken(self, turn):
        return self.messages[2 * turn + 1]["content"]


class Responses:
    """An OpenAI conversation in which each turn adds reasoning, a call and its output."""

    def __init__(self, simulator, turns=0, **fields):
        self.simulator = simulator
        simulator.model = keeps_calling("shell")
        self.items = [{"role": "user", "content": "The task. " + "t" * 5000}]
        self.body = {"model": "gpt-6.3-astra", "store": False, **fields}
        for _ in range(turns):
            self.step()

    def send(self, path="/v1/responses", **fields):
        return post(self.simulator, path, {"input": self.items, **self.body, **fields})

    def step(self, **fields):
        answer = self.send(**fields)
        assert answer.status == 200, answer.raw
        self.items += [*answer["output"], output_for(answer, result_text(len(self.items) // 3))]
        return answer


def output_for(response, text="output"):
    return {"type": "function_call_output", "call_id": response["output"][-1]["call_id"], "output": text}
