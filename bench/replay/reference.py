"""Plain truncation, which most tools use. It gives a report a point of comparison, and the measures a check."""

from collections.abc import Iterator
from dataclasses import replace

from bench.transcripts import Recording
from bench.transcripts.recording import Json

HEAD_TAIL = "head-tail"
KEPT_CHARS = 2_000
"""At each end of a result."""


def truncated(recording: Recording) -> Recording:
    return replace(recording, items=[_with_truncated_results(item) for item in recording.items])


def _with_truncated_results(item: Json) -> Json:
    if str(item.get("type")).endswith("_call_output"):
        return item | {"output": _truncate(item.get("output"))}
    if item.get("type") == "tool_result" or item.get("role") == "tool":
        return item | {"content": _truncate(item.get("content"))}
    if isinstance(blocks := item.get("content"), list):
        return item | {"content": [_with_truncated_results(b) if isinstance(b, dict) else b for b in blocks]}
    return item


def _truncate(content: object) -> object:
    if isinstance(content, list):
        return list(_truncate_blocks(content))
    if isinstance(content, str) and len(content) > 2 * KEPT_CHARS:
        return f"{content[:KEPT_CHARS]}\n[...]\n{content[-KEPT_CHARS:]}"
    return content


def _truncate_blocks(blocks: list[object]) -> Iterator[object]:
    for block in blocks:
        yield block | {"text": _truncate(block["text"])} if isinstance(block, dict) and "text" in block else block
