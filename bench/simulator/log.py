"""The record of what the simulator received."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.simulator.model import Json, Prompt, Reply


@dataclass(frozen=True, slots=True)
class Usage:
    """`input` is the whole prompt, cache reads and writes included."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )


@dataclass(slots=True)
class Received:
    """One HTTP request or WebSocket frame. It is logged on arrival and filled in as it is answered."""

    method: str  # "WS" for a frame.
    path: str  # With the query.
    headers: Mapping[str, str]  # Case-insensitive.
    raw: bytes = field(repr=False)  # As on the wire.
    body: bytes = field(default=b"", repr=False)  # After decompression.
    endpoint: str = "other"  # messages, count_tokens, responses, compact, input_tokens, chat, systemone, upgrade, other
    judge: bool = False
    connection: int | None = None  # Which WebSocket carried the frame.
    status: int | None = None
    error: str | None = None
    usage: Usage | None = None
    signed_in: int = 0  # Thinking, redacted thinking or encrypted reasoning in the request.
    signed_out: int = 0
    signed_dropped: int = 0
    binding_mismatches: int = 0  # Whether refused, dropped or let through.
    applied_edits: list[Json] = field(default_factory=list)
    prompt: Prompt | None = field(default=None, repr=False)
    reply: Reply | None = field(default=None, repr=False)
    hung_up: bool = False  # The client left before the reply ended.
    finished: bool = False
    cloud: str | None = None  # bedrock or vertex. The other platforms take plain Messages.

    @property
    def json(self) -> Any:
        return json.loads(self.body)
