"""A Messages request as a flat list of blocks, and the prompt that those blocks make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bench.simulator.messages.models import Traits, traits
from bench.simulator.model import Call, Entry, Json, Prompt, Result, Text, Tool
from bench.simulator.tokens import BLOCK_TOKENS, IMAGE_TOKENS, compact_json, estimate_tokens

SIGNED = ("thinking", "redacted_thinking")
_ATTRIBUTION = "x-anthropic-billing-header"


@dataclass(slots=True)
class Block:
    role: str
    message: int
    index: int
    data: Json
    type: str
    tokens: int
    cleared: bool = False

    @classmethod
    def of(cls, role: str, message: int, index: int, data: Json, *, cleared: bool = False) -> "Block":
        return cls(role, message, index, data, data["type"], block_tokens(data), cleared)

    @property
    def path(self) -> str:
        return f"messages.{self.message}.content.{self.index}"


def content_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def unmarked(data: Json) -> Json:
    """The block without cache marks, its own or its parts'."""
    bare = {key: value for key, value in data.items() if key != "cache_control"}
    if isinstance(bare.get("content"), list):
        bare["content"] = [unmarked(part) for part in bare["content"]]
    return bare


def block_tokens(data: Json) -> int:
    match data["type"]:
        case "text" | "thinking" as kind:
            return BLOCK_TOKENS + estimate_tokens(data[kind])
        case "image":
            return IMAGE_TOKENS
        case "tool_use":
            return BLOCK_TOKENS + estimate_tokens(data["name"] + compact_json(data["input"]))
        case "tool_result" | "compaction":
            return BLOCK_TOKENS + sum(map(block_tokens, content_blocks(data.get("content"))))
        case _:
            return BLOCK_TOKENS + estimate_tokens(compact_json(unmarked(data)))


def referenced_tools(data: Json) -> Iterator[str]:
    """The deferred tools that this block loads."""
    if data.get("type") == "tool_reference":
        yield data.get("tool_name") or data["name"]
    elif data.get("type") == "tool_addition" and isinstance(data.get("tool"), dict):
        yield from referenced_tools(data["tool"])
    elif isinstance(data.get("content"), list):
        for part in data["content"]:
            yield from referenced_tools(part)


class Request:
    def __init__(self, body: Json, headers: Mapping[str, str]) -> None:
        self.body = body
        self.model: str = body["model"]
        self.traits: Traits = traits(self.model)
        self.betas = {beta.strip() for beta in headers.get("anthropic-beta", "").split(",")}
        self.betas.update(body.get("anthropic_beta") or ())  # Bedrock takes them in the body.
        self.version = headers.get("anthropic-version", "")
        self.messages: list[Json] = body["messages"]
        self.edits: list[Json] = (body.get("context_management") or {}).get("edits") or []
        self.thinking: Json = body.get("thinking") or {}
        self.thinks = self.thinking.get("type", "adaptive" if self.traits.always_thinks else "disabled") != "disabled"
        tools: list[Json] = body.get("tools") or []
        self.tools = [tool for tool in tools if not tool.get("defer_loading")]
        self.deferred = {tool["name"]: tool for tool in tools if tool.get("defer_loading")}
        self.system = content_blocks(body.get("system") or None)
        if self.system and self.system[0]["text"].startswith(_ATTRIBUTION):
            del self.system[0]
        self.blocks = _from_last_compaction(
            [
                Block.of(message["role"], i, j, data)
                for i, message in enumerate(self.messages)
                for j, data in enumerate(content_blocks(message["content"]))
            ]
        )
        self.tool_texts = [compact_json(unmarked(tool)) for tool in self.tools]
        self._head_tokens = sum(map(estimate_tokens, self.tool_texts)) + sum(map(block_tokens, self.system))

    def tokens(self, blocks: list[Block]) -> int:
        return self._head_tokens + sum(block.tokens for block in blocks)

    def prompt(self, blocks: list[Block], *, compacting: bool = False) -> Prompt:
        loaded = [self.deferred[n] for block in blocks for n in referenced_tools(block.data) if n in self.deferred]
        tools = [Tool(t.get("name", ""), t.get("description", ""), t.get("input_schema")) for t in self.tools + loaded]
        system = "\n".join(block["text"] for block in self.system)
        return Prompt("messages", self.model, system, {t.name: t for t in tools}, list(_history(blocks)), compacting)


def _from_last_compaction(blocks: list[Block]) -> list[Block]:
    """What lies ahead of a compaction block is neither read nor compared. One with no content is ignored."""
    blocks = [block for block in blocks if block.type != "compaction" or block.data.get("content")]
    return blocks[max((i for i, block in enumerate(blocks) if block.type == "compaction"), default=0) :]


def _history(blocks: list[Block]) -> Iterator[Entry]:
    calls: dict[str, Call] = {}
    for block in blocks:
        data = block.data
        if block.type == "text":
            yield Text(block.role, data["text"])
        elif block.type == "compaction":
            yield Text("summary", data["content"])
        elif block.type == "tool_use":
            calls[data["id"]] = Call(data["name"], data["input"], data["id"])
            yield calls[data["id"]]
        elif block.type == "tool_result":
            call = calls.get(data["tool_use_id"]) or Call("", {}, data["tool_use_id"])
            parts = tuple(part["text"] for part in content_blocks(data.get("content")) if part["type"] == "text")
            yield Result(call, parts, bool(data.get("is_error")) or data.get("status") == "failed", block.cleared)
