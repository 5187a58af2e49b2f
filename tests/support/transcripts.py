"""Writes invented conversations as Claude Code and Codex log them."""

import json
from datetime import UTC, datetime

from bench.transcripts import RecordedRequest, Recording, read_recordings
from proxy.costs.usage import Usage

START = 1_800_000_000


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def read_all(*paths):
    """The recordings under `paths`, and the notes about them."""
    notes = []
    return list(read_recordings(paths, notes.append)), notes


def exchange(dialect, call_id, command, output):
    """A shell call and its result, as wire items."""
    arguments = json.dumps({"command": command})
    if dialect == "messages":
        call = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    if dialect == "responses":
        call = {"type": "function_call", "call_id": call_id, "name": "shell", "arguments": arguments}
        return [call, {"type": "function_call_output", "call_id": call_id, "output": output}]
    call = {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id, "content": output}]


def recording_of(steps, dialect="messages", times=None):
    """A request before the first (command, output) step and after each. The cache is warm unless `times` has a gap."""
    items, requests, tokens = [{"role": "user", "content": "Fix `_step_0`."}], [], 0
    times = times or range(START, START + len(steps) + 1)
    for number, at in enumerate(times):
        if number:
            items += exchange(dialect, f"call_{number}", *steps[number - 1])
        cached = tokens if number and at - times[number - 1] < 300 else 0
        tokens = 60_000 + round(len(json.dumps(items)) / 2.6)
        requests.append(RecordedRequest(len(items), at, Usage(tokens, cached, tokens - cached, 0, 10)))
    client, model = ("claude-code", "claude-opus-5-6") if dialect == "messages" else ("codex", "gpt-5.6-sol")
    return Recording("shop", client, dialect, model, "acme/shop", items, requests, session="shop")


class Log:
    def __init__(self):
        self.records = []
        self.now = 0

    def text(self):
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in self.records)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")
        return path


class ClaudeLog(Log):
    def __init__(self, model="claude-opus-5-6"):
        super().__init__()
        self.model = model
        self.last = None

    def add(self, kind, **fields):
        self.now += 1
        uuid = f"u{len(self.records)}"
        base = {"type": kind, "uuid": uuid, "parentUuid": self.last, "timestamp": stamp(self.now), "cwd": "/shop"}
        self.records.append(base | fields)
        self.last = uuid
        return uuid

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, block, *, message_id=None, read=0, write=100, output=10, **fields):
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": write,
            "cache_creation": {"ephemeral_1h_input_tokens": write},
            "output_tokens": output,
        }
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        message = {"id": message_id or f"msg_{len(self.records)}", "role": "assistant", "model": self.model}
        return self.add("assistant", message=message | {"content": [block], "usage": usage}, **fields)

    def call(self, call_id, tool="Bash", given=None, **fields):
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": given or {"command": "ls"}}
        return self.assistant(block, **fields)

    def result(self, call_id, text, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": text}], **fields)


class CodexLog(Log):
    def __init__(self, model="gpt-5.6-sol"):
        super().__init__()
        self.total = 0
        git = {"repository_url": "https://name:secret@example.com/acme/shop.git"}
        self.add("session_meta", cwd="/shop", git=git, base_instructions={"text": "Be brief."})
        self.add("turn_context", model=model)

    def add(self, kind, **payload):
        self.now += 1
        self.records.append({"timestamp": stamp(self.now), "type": kind, "payload": payload})

    def say(self, role, text):
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        self.add("response_item", type="message", role=role, content=[part])

    def call(self, call_id, command="ls"):
        arguments = json.dumps({"cmd": command})
        self.add("response_item", type="function_call", name="exec_command", call_id=call_id, arguments=arguments)

    def result(self, call_id, text):
        self.add("response_item", type="function_call_output", call_id=call_id, output=text)

    def usage(self, tokens, cached=0):
        self.total += tokens
        last = {"input_tokens": tokens, "cached_input_tokens": cached, "output_tokens": 10}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": self.total}}
        self.add("event_msg", type="token_count", info=info)
