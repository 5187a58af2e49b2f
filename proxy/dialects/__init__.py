"""The wire formats, and the endpoints that speak them."""

from typing import Literal, NamedTuple

from proxy.dialects.base import Dialect, Parsed, Reply
from proxy.dialects.chat import Chat
from proxy.dialects.messages import Messages
from proxy.dialects.responses import Responses

__all__ = ["CHAT", "DIALECTS", "MESSAGES", "RESPONSES", "Dialect", "Endpoint", "Parsed", "Reply", "endpoint_of"]

MESSAGES, RESPONSES, CHAT = Messages(), Responses(), Chat()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (MESSAGES, RESPONSES, CHAT)}

Kind = Literal["generate", "compact", "count", "warmup"]


class Endpoint(NamedTuple):
    dialect: Dialect
    kind: Kind = "generate"


_BY_SUFFIX = {
    "/v1/messages": Endpoint(MESSAGES),
    "/v1/messages/count_tokens": Endpoint(MESSAGES, "count"),
    "/responses": Endpoint(RESPONSES),
    "/responses/compact": Endpoint(RESPONSES, "compact"),
    "/responses/input_tokens": Endpoint(RESPONSES, "count"),
    "/chat/completions": Endpoint(CHAT),
}


def endpoint_of(path: str) -> Endpoint | None:
    """Matched by suffix, since a gateway's base URL may have any prefix."""
    path = path.partition("?")[0].rstrip("/")
    return next((endpoint for suffix, endpoint in _BY_SUFFIX.items() if path.endswith(suffix)), None)
