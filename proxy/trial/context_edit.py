"""Adds an arm's context edit to a request, unless the provider has rejected it in this conversation."""

from proxy.dialects import Reply
from proxy.dialects.base import Json, string
from proxy.epochs import clearing
from proxy.epochs.marks import UNDONE, Regime, anchors
from proxy.epochs.second_try import SecondTry
from proxy.reading.reader import Request
from proxy.store.rows import Mark, RequestRow


def edit_in_force(edit: Json | None, request: Request, regime: Regime) -> Json | None:
    return edit if edit and not regime.is_halted and not regime.moves and clearing.accepts_edit(request) else None


def plan_try_without_edit(request: Request, row: RequestRow, reply: Reply) -> SecondTry | None:
    """A gateway may not know the edit. The mark is frozen only if the request succeeds without it."""
    if reply.status != 400 or reply.error is None or row.resent or not (places := anchors(request)):
        return None
    if request.dialect.is_binding_error(reply.error) or "prompt is too long" in string(reply.error.get("message")):
        return None
    notice = "the provider rejected the trial's clearing of old results, so it is off for this conversation"
    return SecondTry("move", Mark(places[-1], UNDONE), False, notice)
