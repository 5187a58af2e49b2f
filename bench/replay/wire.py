"""Rebuilds the bytes of a recording's requests."""

import json
from collections.abc import Iterator

from bench.transcripts import Recording
from bench.transcripts.parts import parts_of
from bench.transcripts.recording import Json

PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}
ITEMS_KEY = {"messages": "messages", "responses": "input", "chat": "messages"}
SHELL_TOOLS = {"claude-code": "Bash", "codex": "exec_command"}
"""Logs hold no tool definitions, but these clients offer a shell whether or not it was used."""


def request_bodies(recording: Recording) -> Iterator[bytes]:
    """Each request's body. Every item is encoded once, so that a body extends the one before, as a client's does."""
    envelope = _envelope(recording)
    encoded: list[bytes] = []
    key = encode(ITEMS_KEY[recording.dialect])
    for request, hourly in zip(recording.requests, caches_for_an_hour(recording), strict=True):
        if recording.dialect == "messages":
            envelope["cache_control"] = {"type": "ephemeral", "ttl": "1h" if hourly else "5m"}
        encoded += map(encode, recording.items[len(encoded) : request.upto])
        yield b"".join([encode(envelope)[:-1], b",", key, b":[", b",".join(encoded), b"]}"])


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
