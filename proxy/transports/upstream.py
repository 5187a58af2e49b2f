"""The client side: connections to providers, through the user's own proxy and trusted certificates."""

import os
import ssl
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from proxy.errors import LimpetError, Refusal
from proxy.settings import Settings
from proxy.transports.access import TOKEN_HEADER, is_loopback

CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
"""What the clients would have trusted, beside SSL_CERT_FILE and SSL_CERT_DIR, which OpenSSL reads itself."""

CONNECT_ERRORS = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer"}
    | {"transfer-encoding", "upgrade", "host", "expect", TOKEN_HEADER}
)


def end_to_end(headers: Mapping[str, str], *dropped: str) -> CIMultiDict[str]:
    """The headers that a proxy passes on, in order and with repeats."""
    named = {name.strip().lower() for name in headers.get("connection", "").split(",")}
    skipped = _HOP_BY_HOP | named | set(dropped)
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in skipped)


def network_environment() -> dict[str, str]:
    """The variables that decide how upstreams are reached."""
    names = (*CA_VARIABLES, "SSL_CERT_FILE", "SSL_CERT_DIR")
    return getproxies_environment() | {name: os.environ[name] for name in names if os.environ.get(name)}


def unreachable(url: URL, error: Exception) -> Refusal:
    cause = getattr(error, "strerror", None) or type(error).__name__
    if isinstance(error, aiohttp.ClientSSLError):
        cause = "its certificate is not trusted; set ca_bundle if your network inspects TLS"
    return Refusal(502, f"Limpet: cannot reach {url.origin()}: {cause}.", retry=True)


def _trust(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context()
    extra = [path for name in CA_VARIABLES if os.path.isfile(path := os.environ.get(name, ""))]
    for path in [*extra, *([str(settings.ca_bundle)] if settings.ca_bundle else [])]:
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise LimpetError(f"cannot load the certificates in {path}: {error}. It must be a PEM file.") from error
    return context


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self._proxies = getproxies_environment()
        self._trust = cache(lambda: _trust(settings))
        if settings.ca_bundle:  # A mistake in it should show at once. Otherwise start-up does not wait for this.
            self._trust()
        self._connector = aiohttp.TCPConnector(limit=0)
        self.session = self.new_session()

    def new_session(self, middlewares: Sequence[Any] = ()) -> aiohttp.ClientSession:
        """It adds no header, cookie or credential of its own, and waits for as long as the client does."""
        return aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            max_line_size=65_536,
            max_field_size=65_536,
            middlewares=middlewares,
        )

    def way_to(self, url: URL) -> dict[str, Any]:
        """The keywords of a request that say how to reach `url`."""
        proxy = self._proxy_for(url)
        try:
            return {"proxy": proxy, "ssl": self._trust() if proxy or url.scheme == "https" else True}
        except LimpetError as error:
            raise Refusal(502, f"Limpet: {error}") from error

    def _proxy_for(self, url: URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or (url.scheme == "http" and is_loopback(url.host)):
            return None
        if proxy_bypass_environment(f"{url.host}:{url.port}", self._proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    async def close(self) -> None:
        await self.session.close()
        await self._connector.close()
