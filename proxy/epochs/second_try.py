"""The two rejections that Limpet may have caused, and the mark under which a request is sent once more."""

from proxy.dialects.base import Json, string
from proxy.epochs.regime import ORIGINALS, UNDONE, anchors, provider_clears
from proxy.exchange import Exchange, SecondTry
from proxy.reading.history import after_last_assistant
from proxy.store.rows import Mark

_NOT_THE_MOVE = ("previous_response_not_found", "context_length_exceeded", "websocket_connection_limit_reached")
_NAMES_THE_EDIT = ("context_management", "clear_tool_uses", "context-management")


def plan_second_try(exchange: Exchange) -> SecondTry | None:
    error, request = exchange.reply.error, exchange.request
    if exchange.reply.status != 400 or error is None or exchange.row.resent or exchange.row.kind == "count":
        return None
    if request.held.has_results:
        return None
    is_binding = request.dialect.is_binding_error(error)
    undoing = None if is_binding and provider_clears(request) else _undo_move(exchange, error)
    return undoing or (_send_originals(exchange) if is_binding else None)


def _undo_move(exchange: Exchange, error: Json) -> SecondTry | None:
    request, moves, message = exchange.request, exchange.regime.moves, string(error.get("message"))
    if not moves or error.get("code") in _NOT_THE_MOVE or "prompt is too long" in message:
        return None
    notice = "the provider rejected the clearing of old results, so it is off for this conversation"
    if provider_clears(request):
        is_certain = any(word in message for word in _NAMES_THE_EDIT)
        return SecondTry("move", Mark(moves[0].anchor, UNDONE), is_certain, notice) if exchange.betas else None
    is_unproven = moves[-1].anchor in anchors(request, after_last_assistant(request.items))
    return SecondTry("move", Mark(moves[-1].anchor, UNDONE), True, notice) if is_unproven else None


def _send_originals(exchange: Exchange) -> SecondTry | None:
    """Reasoning that was made without Limpet is signed against the originals of everything before it."""
    items, applied = exchange.request.items, exchange.applied()
    newest = next((index for index in range(len(items) - 1, -1, -1) if items[index].signed), 0)
    keys = [slot.key for item in items[:newest] for slot in item.slots if slot.key in applied]
    if edited := [key for key in keys if applied[key].edits]:
        notice = "this conversation was continued without Limpet, so its earlier results now go uncut"
        return SecondTry("originals", Mark(items[newest].signed[-1], ORIGINALS, {"keys": edited}), False, notice)
    return None
