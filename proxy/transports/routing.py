"""Where a request goes. It may choose among the configured upstreams, and can never name one of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from yarl import URL

from proxy.dialects import MESSAGES, endpoint_of
from proxy.settings import Settings

_PREFIX = re.compile(r"/_limpet/(token|run|origin)/([A-Za-z0-9_.-]{1,200})(?=[/?]|$)")
_ANTHROPIC_HEADERS = ("anthropic-version", "anthropic-beta", "x-api-key", "x-claude-code-session-id")


@dataclass(frozen=True, slots=True)
class Target:
    """A request's path and query as the client sent them, less Limpet's own prefixes."""

    path: str
    token: str | None = None
    run: str | None = None
    origin: str | None = None
    """The provider that an intercepted request was addressed to. Its path is then already that provider's own."""


def parse_target(path: str) -> Target:
    found = {}
    at = 0
    while match := _PREFIX.match(path, at):
        found[match[1]], at = match[2], match.end()
    return Target(path[at:] if path.startswith("/", at) else "/" + path[at:], **found)


def is_anthropic(path: str, headers: Mapping[str, str]) -> bool:
    if endpoint := endpoint_of(path):
        return endpoint.dialect is MESSAGES
    return (
        path.startswith(("/v1/messages", "/api/"))
        or any(name in headers for name in _ANTHROPIC_HEADERS)
        or headers.get("authorization", "").startswith("Bearer sk-ant-")
        or headers.get("user-agent", "").startswith("claude")
    )


def upstream_url(settings: Settings, target: Target, headers: Mapping[str, str]) -> URL:
    bases = {
        "anthropic": settings.anthropic_upstream,
        "openai": settings.openai_upstream,
        "chatgpt": settings.chatgpt_upstream,
    }
    path = target.path
    if settings.upstream:
        base = settings.upstream
    elif target.origin in bases:
        base = str(URL(bases[target.origin]).origin())
    elif is_anthropic(path, headers):
        base = bases["anthropic"]
    else:  # These bases include the version, as their clients' base URLs do.
        base = bases["chatgpt" if "chatgpt-account-id" in headers else "openai"]
        path = path.removeprefix("/v1") if path.startswith("/v1/") else path
    return URL(str(URL(base)).rstrip("/") + path, encoded=True)
