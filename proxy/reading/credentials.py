"""The caller's own credentials, known so that they can be kept out of files and judges when a tool prints them."""

from collections.abc import Mapping

from policies.conversation import Result

_HEADERS = ("authorization", "x-api-key", "api-key", "x-amz-security-token", "x-limpet-token")
_MIN_CHARS = 16


def credentials_in(headers: Mapping[str, str]) -> list[str]:
    given = (headers.get(name, "").rpartition(" ")[2] for name in _HEADERS)
    return [secret for secret in given if len(secret) >= _MIN_CHARS]


def shows_credential(result: Result, headers: Mapping[str, str]) -> bool:
    return any(secret in part for secret in credentials_in(headers) for part in result.parts)
