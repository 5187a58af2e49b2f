"""Message threads: the provider holds the history, and each reply can be continued once."""

from dataclasses import dataclass
from typing import Literal

from bench.simulator.errors import ApiError
from bench.simulator.exchange import Exchange
from bench.simulator.messages.editing import CLEAR_THINKING
from bench.simulator.model import Json

_BETA = "message-threads-2026-08-12"
_IDLE_SECONDS = 300


@dataclass(slots=True)
class Held:
    body: Json
    expiry: float
    state: Literal["open", "in_flight", "continued"] = "open"


class Threads:
    def __init__(self) -> None:
        self._held: dict[str, Held] = {}

    def clear(self) -> None:
        self._held.clear()

    def expand(self, exchange: Exchange) -> tuple[Json, Held | None]:
        """The body with the thread's history put back, and the reply that it continues."""
        body = exchange.body
        if not body.get("thread"):
            return body, None
        _check_supported(exchange)
        if body["thread"]["type"] == "create":
            return body, None
        held = self._held.get(body["thread"]["previous_message_id"])
        if held is None or held.expiry <= exchange.provider.clock.now():
            raise ApiError("No thread was found for `previous_message_id`.", 404, code="thread_not_found")
        if held.state == "in_flight":
            raise ApiError("This message is being continued by another request.", code="thread_continue_in_flight")
        if held.state == "continued":
            raise ApiError("This message has already been continued.", code="thread_already_continued")
        if body.get("system") or body.get("tools"):
            raise ApiError("A thread's `system` and `tools` are set when it is created; leave them out.")
        if body["model"] != held.body["model"]:
            raise ApiError("The request does not match the thread's settings.", code="thread_fingerprint_mismatch")
        earlier = [{**message, "content": _without_marks(message["content"])} for message in held.body["messages"]]
        inherited = {"system": held.body.get("system"), "tools": held.body.get("tools")}
        return {**body, **inherited, "messages": [*earlier, *body["messages"]]}, held

    def hold(self, body: Json, message: Json, now: float) -> None:
        while self._held and self._held[oldest := next(iter(self._held))].expiry <= now:
            del self._held[oldest]
        messages = [*body["messages"], {"role": "assistant", "content": message["content"]}]
        self._held[message["id"]] = Held({**body, "messages": messages}, now + _IDLE_SECONDS)


def _without_marks(content: str | list[Json]) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in content]


def _check_supported(exchange: Exchange) -> None:
    body = exchange.body
    if _BETA not in exchange.received.headers.get("anthropic-beta", ""):
        raise ApiError("thread: Extra inputs are not permitted")
    edits = (body.get("context_management") or {}).get("edits") or ()
    edited = body.get("compaction") or any(edit["type"] != CLEAR_THINKING for edit in edits)
    if edited or not exchange.provider.options.threads:
        raise ApiError("This request cannot be served as part of a thread.", code="thread_unsupported_request")
