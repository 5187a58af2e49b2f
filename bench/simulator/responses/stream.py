"""A finished response, retold as stream events."""

from collections.abc import Iterator

from bench.simulator.exchange import pieces
from bench.simulator.model import Json

_CALL_FIELDS = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}


def response_events(response: Json) -> Iterator[Json]:
    return ({**event, "sequence_number": number} for number, event in enumerate(_events(response)))


def _events(response: Json) -> Iterator[Json]:
    opening: Json = {**response, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": _begun(item)}
        for event in _deltas(item):
            yield {**event, "output_index": index, "item_id": item["id"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def _begun(item: Json) -> Json:
    if item["type"] == "message":
        return {**item, "status": "in_progress", "content": []}
    if item["type"] in _CALL_FIELDS:
        return {**item, "status": "in_progress", _CALL_FIELDS[item["type"]][0]: ""}
    return {**item, "encrypted_content": item["encrypted_content"][:16]}  # Only the finished item has it whole.


def _deltas(item: Json) -> Iterator[Json]:
    if item["type"] in _CALL_FIELDS:
        name, event = _CALL_FIELDS[item["type"]]
        yield from ({"type": f"{event}.delta", "delta": piece} for piece in pieces(item[name]))
        yield {"type": f"{event}.done", name: item[name], "name": item["name"]}
    elif item["type"] == "message":
        (part,) = item["content"]
        name, event = "refusal" if part["type"] == "refusal" else "text", f"response.{part['type']}"
        where = {"content_index": 0, "logprobs": []}
        yield {"type": "response.content_part.added", "content_index": 0, "part": {**part, name: ""}}
        yield from ({"type": f"{event}.delta", "delta": piece, **where} for piece in pieces(part[name]))
        yield {"type": f"{event}.done", name: part[name], **where}
        yield {"type": "response.content_part.done", "content_index": 0, "part": part}
