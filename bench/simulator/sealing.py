"""Digests and tamper-evident blobs. The key is fixed, so a restarted simulator accepts its earlier signatures."""

import base64
import hashlib
import hmac
import json
from typing import Any

_KEY = b"limpet simulator"
_TAG_BYTES = 16


def chain(previous: str, *texts: str) -> str:
    """The digest of a prefix, extended by `texts`."""
    digest = hashlib.sha256(previous.encode())
    for text in texts:
        digest.update(b"%d:" % len(text))
        digest.update(text.encode("utf-8", "surrogatepass"))
    return digest.hexdigest()[:32]


def seal(kind: str, *fields: object) -> str:
    payload = json.dumps([kind, *fields]).encode()
    return base64.b64encode(_tag(payload) + payload).decode()


def unseal(kind: str, blob: object) -> list[Any] | None:
    """The sealed fields, or None if the blob is damaged or of another kind."""
    if not isinstance(blob, str):
        return None
    try:
        raw = base64.b64decode(blob, validate=True)
    except ValueError:
        return None
    tag, payload = raw[:_TAG_BYTES], raw[_TAG_BYTES:]
    if not hmac.compare_digest(tag, _tag(payload)):
        return None
    sealed_kind, *fields = json.loads(payload)
    return fields if sealed_kind == kind else None


def _tag(payload: bytes) -> bytes:
    return hmac.digest(_KEY, payload, "sha256")[:_TAG_BYTES]
