"""What headers say about who is calling. They only ever break ties: the history itself decides."""

from collections.abc import Mapping

MAX_NAME_CHARS = 200
"""The ledger keeps this much of an id or name that a client or provider chose."""

_SESSION_HEADERS = ("x-claude-code-session-id", "thread-id", "session-id", "x-opencode-session-id")
_CLIENTS = {"claude": "claude-code", "codex": "codex", "opencode": "opencode"}


def session_of(headers: Mapping[str, str]) -> str | None:
    if "x-codex-parent-thread-id" in headers:
        return f"{headers.get('session-id', '')}/{headers.get('thread-id', '')}"[:MAX_NAME_CHARS]
    session = next((headers[name] for name in _SESSION_HEADERS if headers.get(name)), None)
    agent = headers.get("x-claude-code-agent-id")
    return session and (f"{session}/{agent}" if agent else session)[:MAX_NAME_CHARS]


def client_of(headers: Mapping[str, str]) -> str:
    said = f"{headers.get('originator', '')} {headers.get('user-agent', '')}".lower()
    return next((client for word, client in _CLIENTS.items() if word in said), "other")
