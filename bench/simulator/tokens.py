"""Token counts: one for every four characters, rounded up, plus a fixed charge for each block and image."""

import json

from bench.simulator.model import Reply

BLOCK_TOKENS = 3
IMAGE_TOKENS = 1500

compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
sorted_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, sort_keys=True).encode


def estimate_tokens(text: str) -> int:
    return (len(text) + 3) // 4


def reply_tokens(reply: Reply) -> int:
    """Output tokens for the text and calls, without the thinking."""
    calls = sum(BLOCK_TOKENS + estimate_tokens(call.name + compact_json(call.input)) for call in reply.calls)
    return estimate_tokens(reply.text) + calls
