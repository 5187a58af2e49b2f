"""Reads a copy of an HTTP reply while the original is relayed."""

from collections.abc import Mapping
from logging import WARNING

from proxy.base.jsonspans import loads
from proxy.base.logs import log
from proxy.dialects import Dialect, Reply
from proxy.dialects.base import Json, member, string
from proxy.transports import eventstream
from proxy.transports.codecs import Decoder
from proxy.transports.sse import MAX_EVENT_BYTES, EventSplitter


def _error_in(body: object) -> Json | None:
    """Most providers send `{"error": {...}}`. Vertex may put that in a list, and Bedrock sends only a message."""
    body = body[0] if isinstance(body, list) and body else body
    if isinstance(error := member(body, "error"), dict):
        return error
    message = string(member(body, "message") or member(body, "Message"))
    return {"message": message} if message else None


class ReplyReader:
    """It never raises: a reply that cannot be read is still the client's to have, and its usage stays unknown."""

    def __init__(self, dialect: Dialect, reply: Reply, status: int, headers: Mapping[str, str]) -> None:
        reply.status = status
        self._dialect = dialect
        self._reply = reply
        self._decoder = Decoder(headers.get("content-encoding", ""))
        is_framed = headers.get("content-type", "").startswith(eventstream.CONTENT_TYPE)
        self._events = eventstream.FrameSplitter() if is_framed else EventSplitter()
        self._whole = bytearray()
        self._is_stream: bool | None = is_framed or None
        self._has_failed = False

    def feed(self, chunk: bytes, is_last: bool) -> None:
        try:
            if not self._has_failed:
                self._read(self._decoder.decode(chunk), is_last)
        except Exception as error:
            self._has_failed = True
            log(WARNING, "a reply could not be read, so its usage is unknown", error)

    def _read(self, data: bytes, is_last: bool) -> None:
        reply = self._reply
        if self._is_stream is None and data.strip():  # Some backends send a stream with no content type.
            self._is_stream = not data.lstrip().startswith((b"{", b"["))
        if self._is_stream:
            for text in self._events.feed(data):
                if text == b"[DONE]":
                    reply.is_complete = reply.error is None
                elif isinstance(event := loads(text), dict):
                    self._dialect.read_event(reply, event)
        elif len(self._whole) <= MAX_EVENT_BYTES:
            self._whole += data
            if is_last and (body := loads(bytes(self._whole))) is not None:
                self._whole.clear()
                if reply.status != 200:
                    reply.error = _error_in(body)
                elif isinstance(body, dict):
                    self._dialect.read_whole(reply, body)
                    reply.is_complete = True
