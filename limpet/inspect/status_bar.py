"""What `limpet stats --line` learns from the client whose status bar it fills."""

import json
import select
import sys
from typing import NamedTuple

from proxy.insight.sources import Sources, is_in_session

_INPUT_WAIT_SECONDS = 0.1
"""A client has written its input before Python has started. Other callers may leave a pipe open and silent."""


class Caller(NamedTuple):
    session: str | None = None
    folder: str | None = None


def read_caller() -> Caller:
    """The session that Claude Code describes on standard input. Any other input describes none."""
    try:
        if sys.stdin.isatty() or not select.select([sys.stdin], [], [], _INPUT_WAIT_SECONDS)[0]:
            return Caller()
        described = json.loads(sys.stdin.buffer.read())
        values = (described.get("session_id"), described.get("cwd"))
    except (OSError, ValueError, AttributeError, RecursionError):
        return Caller()
    return Caller(*(value if isinstance(value, str) and value and "\0" not in value else None for value in values))


def is_paused(sources: Sources, session: str | None, folder: str) -> bool:
    """Whether a pause covers a conversation of the session or, if it has none yet, the folder."""
    if not (store := sources.store) or not store.ledger.pauses():
        return False
    own = [row for row in sources.conversations() if session and is_in_session(row.session, session)]
    if not own:
        return store.ledger.is_paused(None, folder)
    return any(store.ledger.is_paused(row.id, row.project) for row in own)
