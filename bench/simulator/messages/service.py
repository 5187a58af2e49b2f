"""Answers `/v1/messages` and its token counter."""

from bench.simulator.errors import ApiError
from bench.simulator.exchange import Answer, Exchange
from bench.simulator.log import Usage
from bench.simulator.messages.binding import Binding
from bench.simulator.messages.caching import charge
from bench.simulator.messages.editing import apply_edits, check_edits, due_compaction
from bench.simulator.messages.request import SIGNED, Block, Request
from bench.simulator.messages.stream import message_events
from bench.simulator.messages.threads import Threads
from bench.simulator.messages.validation import BINDING_BETA, validate
from bench.simulator.model import Json, Reply
from bench.simulator.tokens import estimate_tokens, reply_tokens


def count_tokens(exchange: Exchange) -> Answer:
    if "thread" in exchange.body:
        raise ApiError("thread: Extra inputs are not permitted")
    request = _read(exchange, exchange.body, counting=True)
    blocks, _ = apply_edits(request, request.blocks, exchange.provider.options)
    counted: Json = {"input_tokens": request.tokens(blocks)}
    if request.edits:
        counted["context_management"] = {"original_input_tokens": request.tokens(request.blocks)}
    return Answer(counted)


def create_message(exchange: Exchange, threads: Threads) -> Answer:
    body, continued = threads.expand(exchange)
    message = _Turn(exchange, _read(exchange, body, counting=False)).message()
    answer = Answer(message, message_events(message) if body.get("stream") else None)
    if body.get("thread"):
        threads.hold(body, message, exchange.provider.clock.now())
    if continued:
        continued.state = "in_flight"
        answer.on_end = lambda: setattr(continued, "state", "continued")
    return answer


def _read(exchange: Exchange, body: Json, *, counting: bool) -> Request:
    request = Request(body, exchange.received.headers)
    validate(request, counting=counting)
    check_edits(request, exchange.provider.options)
    return request


class _Turn:
    """One reply: an optional compaction, then an optional turn of the model."""

    def __init__(self, exchange: Exchange, request: Request) -> None:
        self._exchange = exchange
        self._request = request
        self._binding = Binding(request, exchange.provider.options, exchange.received)
        self._content: list[Json] = []
        self._iterations: list[Json] = []

    def message(self) -> Json:
        request, received = self._request, self._exchange.received
        self._binding.check()
        blocks, received.applied_edits = apply_edits(request, self._binding.readable, self._exchange.provider.options)
        stop_reason = self._run(blocks)
        received.usage = sum(map(_neutral_usage, self._iterations), Usage())
        received.signed_out = sum(block["type"] in SIGNED for block in self._content)
        message = {
            "id": self._exchange.provider.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": self._content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": self._usage(),
        }
        if request.edits:
            message["context_management"] = {"applied_edits": received.applied_edits}
        if BINDING_BETA in request.betas:
            message["input_transformations"] = self._binding.transformations
        return message

    def _run(self, blocks: list[Block]) -> str:
        request = self._request
        limit = self._exchange.provider.options.context_tokens or request.traits.context_tokens
        if request.tokens(blocks) > limit:
            raise ApiError(f"prompt is too long: {request.tokens(blocks)} tokens > {limit} maximum")
        if request.body["max_tokens"] == 0:  # It reads or writes the cache, and the model is not run.
            self._iterations.append({"type": "message", **self._charge(blocks), "output_tokens": 0})
            return "max_tokens"
        if request.body.get("compaction"):
            summary = self._summarize(blocks)
            summary["signature"] = self._binding.sign_summary(summary["content"])
            return "compaction"
        if edit := due_compaction(request, blocks):
            blocks = [Block.of("assistant", len(request.messages), 0, self._summarize(blocks))]
            if edit.get("pause_after_compaction"):
                return "compaction"
            self._binding.extend(blocks[0])
        reply = self._ask(blocks, compacting=False)
        self._content += self._thinking(reply)
        self._content += [{"type": "text", "text": reply.text}] if reply.text else []
        self._content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in reply.calls]
        return "refusal" if reply.refusal else "tool_use" if reply.calls else "end_turn"

    def _summarize(self, blocks: list[Block]) -> Json:
        self._content.append({"type": "compaction", "content": self._ask(blocks, compacting=True).text or "(empty)"})
        return self._content[-1]

    def _charge(self, blocks: list[Block]) -> Json:
        provider = self._exchange.provider
        return charge(self._request, blocks, provider.cache, self._exchange.credential, provider.options)

    def _ask(self, blocks: list[Block], *, compacting: bool) -> Reply:
        usage = self._charge(blocks)
        reply = self._exchange.ask(self._request.prompt(blocks, compacting=compacting))
        thought = estimate_tokens(reply.thinking or "") if self._request.thinks else 0
        usage["input_tokens"] += reply.extra_input_tokens
        usage["output_tokens"] = reply_tokens(reply) + thought
        self._iterations.append({"type": "compaction" if compacting else "message", **usage})
        return reply

    def _thinking(self, reply: Reply) -> list[Json]:
        if reply.thinking is None or not self._request.thinks:
            return []

        def sign(text: str) -> str:
            return self._binding.sign(self._exchange.provider.new_id(""), text, 1 + reply.redacted)

        text = "" if self._request.thinking.get("display") == "omitted" else reply.thinking
        blocks = [{"type": "thinking", "thinking": text, "signature": sign(text)}]
        return [*blocks, {"type": "redacted_thinking", "data": sign("")}] if reply.redacted else blocks

    def _usage(self) -> Json:
        """A compaction's tokens appear only under `iterations`."""
        last = self._iterations[-1]
        usage = {key: value for key, value in last.items() if key != "type"}
        if last["type"] == "compaction":
            usage = {key: 0 for key in usage if key != "cache_creation"}
        return {**usage, "iterations": self._iterations} if self._iterations[0]["type"] == "compaction" else usage


def _neutral_usage(usage: Json) -> Usage:
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    return Usage(usage["input_tokens"] + read + written, read, written, usage["output_tokens"])
