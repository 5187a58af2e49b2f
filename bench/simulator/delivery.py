"""Bodies in and events out, with any scripted fault acted out on the way."""

import asyncio
import gzip
import io
import json
import time
import zlib
from collections.abc import AsyncIterator, Iterable

import zstandard
from aiohttp import web

from bench.simulator.errors import ApiError
from bench.simulator.faults import Fault
from bench.simulator.model import Json


class Dropped(Exception):
    """The script says to cut the connection here."""


def drop(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()


def decompress(raw: bytes, encoding: str, limit: int) -> bytes:
    try:
        if encoding == "zstd":
            body = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(raw), read_across_frames=True).read(limit + 1)
        elif encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(limit + 1)
        elif encoding in ("", "identity"):
            body = raw
        else:
            raise ApiError(f"Unsupported Content-Encoding: {encoding}", 415)
    except (EOFError, OSError, zlib.error, zstandard.ZstdError):
        raise ApiError(f"The body is not valid {encoding}.") from None
    if len(body) > limit:
        raise ApiError("Request exceeds the maximum allowed number of bytes.", 413)
    return body


def parse_body(raw: bytes) -> tuple[Json, ApiError | None]:
    """The body, or an empty one and the reason."""
    try:
        body = json.loads(raw, parse_float=_number)
    except (RecursionError, ValueError) as error:
        return {}, ApiError(f"The request body is not valid JSON: {error}")
    return (body, None) if isinstance(body, dict) else ({}, ApiError("The request body must be a JSON object."))


def _number(text: str) -> float | int:
    """Providers treat 1.0 as 1."""
    number = float(text)
    return int(number) if number.is_integer() else number


async def before_reply(fault: Fault | None, *, streaming: bool = True) -> None:
    """Act out a fault that is due before the first byte, as any is when there will be no stream."""
    if fault and (fault.after_events is None or not streaming):
        await fault.wait()
        _fail(fault)


async def with_fault(events: Iterable[Json], fault: Fault | None) -> AsyncIterator[Json | None]:
    """The events, with None for each ping."""
    for count, event in enumerate(events):
        if fault and fault.after_events == count:
            await fault.wait()
            until = time.monotonic() + fault.ping_seconds
            while time.monotonic() < until:
                yield None
                await asyncio.sleep(fault.ping_interval)
            _fail(fault)
        yield event


def _fail(fault: Fault) -> None:
    if fault.reset:
        raise Dropped
    if error := fault.error():
        raise error


def server_sent(event: Json | None, endpoint: str) -> bytes:
    if event is None:
        return server_sent({"type": "ping"}, endpoint) if endpoint == "messages" else b": ping\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def error_event(error: ApiError, endpoint: str) -> Json:
    if endpoint == "messages":
        return error.anthropic()
    if endpoint == "chat":
        return error.openai()
    return {"type": "error", "code": error.code or "server_error", "message": error.message, "param": error.param}
