"""The checks on a Messages request's shape."""

from itertools import groupby

from bench.simulator.errors import ApiError
from bench.simulator.messages.request import Block, Request

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_MAX_MESSAGES = 100_000
_FIRST_VERSION_WITHOUT_SAMPLING = "2026-10-21"


def validate(request: Request, *, counting: bool) -> None:
    _check_parameters(request, counting)
    if not counting and request.body["max_tokens"] == 0:
        _check_warm_up(request)
    _check_messages(request)
    _check_system_messages(request)
    _check_tool_pairing(request)


def _check_parameters(request: Request, counting: bool) -> None:
    body = request.body
    if not counting and not isinstance(body.get("max_tokens"), int):
        raise ApiError("max_tokens: Field required")
    for name in ("temperature", "top_p", "top_k"):
        if name in body and request.version >= _FIRST_VERSION_WITHOUT_SAMPLING:
            raise ApiError(f"{name}: Extra inputs are not permitted")
    if "block_binding" in request.thinking and not (BINDING_BETA in request.betas and request.thinks):
        raise ApiError(f"thinking.{request.thinking.get('type')}.block_binding: Extra inputs are not permitted")
    if request.traits.always_thinks and not request.thinks:
        raise ApiError('"thinking.type.disabled" is not supported for this model.')
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool") and not request.traits.forced_tools:
        raise ApiError("tool_choice: forced tool use is not supported for this model.")


def _check_warm_up(request: Request) -> None:
    """What needs output cannot go with `max_tokens: 0`. The refusals are documented, and their wording is not."""
    body = request.body
    conflicts = {
        "stream": body.get("stream"),
        "thinking.type": request.thinking.get("type") == "enabled",
        "output_config.format": (body.get("output_config") or {}).get("format"),
        "tool_choice": (body.get("tool_choice") or {}).get("type") in ("any", "tool"),
        "compaction": body.get("compaction"),
    }
    for name, is_set in conflicts.items():
        if is_set:
            raise ApiError(f"{name}: this value cannot be used with `max_tokens: 0`")


def _check_messages(request: Request) -> None:
    if not 0 < len(request.messages) <= _MAX_MESSAGES:
        raise ApiError(f"messages: between 1 and {_MAX_MESSAGES} messages are required")
    for i, message in enumerate(request.messages):
        if message["role"] not in ("user", "assistant", "system"):
            raise ApiError(f"messages.{i}.role: Input should be 'user', 'assistant' or 'system'")
        if message["content"] == [] and message["role"] != "system":
            raise ApiError(f"messages.{i}: all messages must have non-empty content")
    for block in request.blocks:
        parts = block.data.get("content") if block.type == "tool_result" else [block.data]
        if isinstance(parts, list) and any(part["type"] == "text" and not part["text"] for part in parts):
            raise ApiError("messages: text content blocks must be non-empty")
    resumes = request.body.get("compaction") or (request.blocks and request.blocks[-1].type == "compaction")
    if request.messages[-1]["role"] == "assistant" and not request.traits.prefill and not resumes:
        raise ApiError("This model does not support assistant message prefill. End with a user message.")


def _check_system_messages(request: Request) -> None:
    if not request.traits.system_messages and any(message["role"] == "system" for message in request.messages):
        raise ApiError('messages: Unexpected role "system". This model takes a top-level `system` parameter.')
    spoken = [(i, message["role"]) for i, message in enumerate(request.messages) if message["content"]]
    turns = [next(run) for _, run in groupby(spoken, key=lambda pair: pair[1])]
    roles = [None, *(role for _, role in turns), None]
    for (i, role), before, after in zip(turns, roles, roles[2:], strict=False):
        if role == "system" and (before != "user" or after == "user"):
            raise ApiError(
                f"messages.{i}: a `system` message must follow a `user` message, and must precede an `assistant` "
                "message or end the list."
            )


def _check_tool_pairing(request: Request) -> None:
    waiting: dict[str, Block] = {}
    running: set[str] = set()
    used: set[str] = set()
    can_wait = any(tool.get("type") == "wait_20261101" for tool in request.tools)
    for role, turn in groupby(request.blocks, key=lambda block: block.role):
        for block in turn:
            if block.type == "tool_result" and role == "user":
                _take_result(block, waiting, running, can_wait)
            elif role != "assistant":
                _require_answered(waiting)
            elif block.type == "tool_use":
                if block.data["id"] in used:
                    raise ApiError(f"{block.path}: `tool_use` ids must be unique")
                used.add(block.data["id"])
                waiting[block.data["id"]] = block
        if role != "assistant":
            _require_answered(waiting)
    _require_answered(waiting)


def _take_result(block: Block, waiting: dict[str, Block], running: set[str], can_wait: bool) -> None:
    call_id = block.data["tool_use_id"]
    if waiting.pop(call_id, None) is None and call_id not in running:
        raise ApiError(
            f"{block.path}: unexpected `tool_use_id` found in `tool_result` blocks: {call_id}. Each `tool_result` "
            "block must have a corresponding `tool_use` block in the previous message."
        )
    running.discard(call_id)
    if block.data.get("status") == "running":
        if not can_wait:
            raise ApiError(f'{block.path}.status: "running" requires the `wait_20261101` tool.')
        running.add(call_id)


def _require_answered(waiting: dict[str, Block]) -> None:
    if waiting:
        raise ApiError(
            f"messages.{next(iter(waiting.values())).message}: `tool_use` ids were found without `tool_result` blocks "
            f"immediately after: {', '.join(waiting)}. Each `tool_use` block must have a corresponding `tool_result` "
            "block in the next message."
        )
