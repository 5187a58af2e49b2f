"""Splits a stream of server-sent events, however it is cut into chunks."""

MAX_EVENT_BYTES = 32 * 1024 * 1024
"""A larger event is still relayed, but not read."""


class EventSplitter:
    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._has_text = False
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that `chunk` completes."""
        if not chunk:
            return []
        skips_newline, self._after_return = self._after_return, chunk.endswith(b"\r")
        events = []
        for piece in (chunk.removeprefix(b"\n") if skips_newline else chunk).splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._size += len(text)
            self._has_text = self._has_text or bool(text)
            if self._size <= MAX_EVENT_BYTES:
                self._line.append(text)
            if len(text) == len(piece):
                continue
            line = b"".join(self._line)
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not self._has_text:
                if self._data and self._size <= MAX_EVENT_BYTES:
                    events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
            self._line, self._has_text = [], False
        return events
