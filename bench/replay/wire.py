"""Rebuilds the bytes of a recording's requests, and of replies to them."""

import json
from collections.abc import Iterator, Sequence

from bench.transcripts import Recording
from bench.transcripts.parts import parts_of
from bench.transcripts.recording import Json
from proxy.costs.usage import Usage

PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}
ITEMS_KEY = {"messages": "messages", "responses": "input", "chat": "messages"}
SHELL_TOOLS = {"claude-code": "Bash", "codex": "exec_command"}
"""Logs hold no tool definitions, but these clients offer a shell whether or not it was used."""


def request_bodies(recording: Recording, first: int = 0) -> Iterator[bytes]:
    """The body of each request from `first` on. Each extends the bytes of the one before, as a client's does."""
    envelope = _envelope(recording)
    encoded: list[bytes] = []
    key = encode(ITEMS_KEY[recording.dialect])
    for request, hourly in zip(recording.requests[first:], caches_for_an_hour(recording)[first:], strict=True):
        if recording.dialect == "messages":
            envelope["cache_control"] = {"type": "ephemeral", "ttl": "1h" if hourly else "5m"}
        encoded += map(encode, recording.items[len(encoded) : request.upto])
        yield b"".join([encode(envelope)[:-1], b",", key, b":[", b",".join(encoded), b"]}"])


def reply_events(dialect: str, usage: Usage | None, applied_edits: Sequence[Json] = ()) -> list[Json]:
    """The events of a streamed reply that says nothing, and reports `usage`."""
    usage = usage or Usage()
    cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    if dialect == "chat":
        counts = {"prompt_tokens": usage.input, "prompt_tokens_details": cache, "completion_tokens": usage.output}
        return [{"choices": [], "usage": counts}]
    if dialect == "responses":
        counts = {"input_tokens": usage.input, "input_tokens_details": cache, "output_tokens": usage.output}
        return [{"type": "response.completed", "response": {"status": "completed", "output": [], "usage": counts}}]
    counts = {
        "input_tokens": usage.input and usage.input - (usage.cache_read or 0) - (usage.cache_write or 0),
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_creation": {"ephemeral_1h_input_tokens": usage.cache_write_1h},
    }
    closing = {"usage": {"output_tokens": usage.output}, "context_management": {"applied_edits": list(applied_edits)}}
    return [
        {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": counts}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, **closing},
        {"type": "message_stop"},
    ]


def caches_for_an_hour(recording: Recording) -> list[bool]:
    """For each request, whether it asked for the one-hour cache, going by the latest write that was reported."""
    hourly, flags = False, []
    for request in recording.requests:
        if request.usage and request.usage.cache_write:
            hourly = bool(request.usage.cache_write_1h)
        flags.append(hourly)
    return flags


def encode(value: object) -> bytes:
    # A lone surrogate has no UTF-8 form; `backslashreplace` writes it as the JSON escape that a client sends.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def _envelope(recording: Recording) -> Json:
    used = {part.tool for item in recording.items for part in parts_of(item) if part.kind == "call"}
    names = sorted((used | {SHELL_TOOLS.get(recording.client, "")}) - {""})
    envelope: Json = {"model": recording.model or "unknown", "stream": True}
    if recording.dialect == "messages":
        tools = [{"name": name, "input_schema": {"type": "object"}} for name in names]
        return envelope | {"max_tokens": 32_000, "system": recording.system or "", "tools": tools}
    if recording.dialect == "responses":
        functions = [{"type": "function", "name": name} for name in names]
        return envelope | {"store": False, "instructions": recording.system or "", "tools": functions}
    return envelope | {"tools": [{"type": "function", "function": {"name": name}} for name in names]}
