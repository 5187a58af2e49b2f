"""Who may use the proxy: local programs, or holders of the token. Never a web page."""

import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from judge.remote.network import is_loopback as is_loopback
from proxy.errors import LimpetError, Refusal
from proxy.settings import Settings

TOKEN_HEADER = "x-limpet-token"


def check_binding(settings: Settings) -> None:
    if not is_loopback(settings.host) and settings.token is None:
        raise LimpetError(
            f"listening on {settings.host or 'every address'} would let other machines in, so it needs a token. "
            "Set LIMPET_TOKEN to 16 or more random letters and digits."
        )


def _is_local_name(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        return False


def check_caller(settings: Settings, headers: Mapping[str, str]) -> None:
    """A page on another site sends its own Origin; one that rebinds its name to this machine sends its own Host."""
    host, origin = headers.get("host", ""), headers.get("origin")
    if is_loopback(settings.host) and not _is_local_name(host):
        raise Refusal(403, "Limpet: the Host header does not name this machine. Use 127.0.0.1 or localhost.")
    if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
        raise Refusal(403, "Limpet: requests from web pages are refused.")


def has_token(settings: Settings, *offered: str | None) -> bool:
    wanted = settings.token
    return wanted is None or any(
        hmac.compare_digest(one.encode("utf-8", "replace"), wanted.encode()) for one in offered if one
    )
