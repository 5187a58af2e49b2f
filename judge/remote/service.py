"""What a round needs from a service, and the HTTP client that every SDK is given."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from judge.remote.briefing import Json, Limits
from judge.remote.network import tls_context, web_proxy_for

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 60.0
"""How long a late answer is awaited, for the sake of its usage. The deadline belongs to the caller."""

_HEADERS = frozenset(
    {
        "accept",
        "accept-encoding",
        "anthropic-version",
        "content-encoding",
        "content-length",
        "content-type",
        "user-agent",
    }
)
_SDK_LOGGERS = ("anthropic", "openai", "typesafe_sdk", "httpx2", "httpcore2")


def is_on_this_machine(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, slots=True)
class Access:
    base_url: str
    model: str
    key: str = field(repr=False)
    ca_bundle: Path | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    """`scores` is by span name, as the service gave it: unchecked, and perhaps with spans missing."""

    scores: Mapping[str, object]
    model: str
    input_tokens: int | None
    output_tokens: int | None
    failure: str = ""


class ServiceError(Exception):
    """Holds only a status: a service's own message may quote the request or the key."""

    def __init__(self, status: int, *, is_too_long: bool = False) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.is_too_long = is_too_long


class Service(Protocol):
    access: Access
    limits: Limits

    def connect(self) -> "httpx2.AsyncClient":
        """Import the SDK and build its client. This blocks, so it runs in a thread. Returns what is to be closed."""

    async def ask(self, state: Json) -> Answer: ...


def http_client(access: Access, credential: Mapping[str, str]) -> "httpx2.AsyncClient":
    """A client that sends `credential` and no other. Call it once the SDK is imported, which sets up its logging.

    The SDKs add headers from variables such as ANTHROPIC_CUSTOM_HEADERS and OPENAI_ORG_ID, and cannot be told not to.
    Those belong to the user's coding client, so every header that a judge does not need is dropped.
    """
    import httpx2

    for name in _SDK_LOGGERS:  # Below this level they log request bodies.
        logging.getLogger(name).setLevel(logging.WARNING)

    async def restrict_headers(request: httpx2.Request) -> None:
        kept = {name: value for name, value in request.headers.items() if name in _HEADERS}
        request.headers = httpx2.Headers({"host": request.url.netloc.decode(), **kept, **credential})

    # What is meant for this machine goes to no web proxy.
    proxy = None if is_on_this_machine(access.base_url) else web_proxy_for(access.base_url, getproxies_environment())
    tls = tls_context(access.ca_bundle)
    return httpx2.AsyncClient(
        verify=tls,
        proxy=proxy and httpx2.Proxy(proxy, ssl_context=tls if proxy.startswith("https:") else None),
        timeout=TIMEOUT_SECONDS,
        follow_redirects=False,
        trust_env=False,
        limits=httpx2.Limits(max_connections=100, keepalive_expiry=60),
        event_hooks={"request": [restrict_headers]},
    )
