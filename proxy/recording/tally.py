"""Fills in a request's row from what was forwarded and what came back."""

import time

from policies.conversation import Signed
from policies.decision import RECALL
from proxy.dialects.base import Parsed, string
from proxy.epochs.regime import provider_clears
from proxy.exchange import Exchange


def tally_request(exchange: Exchange) -> None:
    request, row, applied = exchange.request, exchange.row, exchange.applied()
    cleared = exchange.regime.cleared if provider_clears(request) and exchange.betas else ()
    row.regime = exchange.regime.id
    row.signed_in = sum(len(item.signed) for item in request.items)
    row.signed_forwarded = sum(len(item.signed) for item in exchange.forwarded)
    row.received_bytes, row.forwarded_bytes = len(exchange.incoming.body), len(exchange.body)
    row.result_chars = row.saved_chars = row.shadow_chars = row.cleared_chars = row.recalled_chars = 0
    for key, _, chars in (slot for item in request.items for slot in item.slots):
        row.result_chars += chars
        decision = applied.get(key)
        if key in cleared:
            row.cleared_chars += chars
        elif decision and (decision.edits or decision.shadow):
            row.saved_chars += sum(edit.saved for edit in decision.edits if edit.reason != RECALL)
            row.recalled_chars += sum(len(edit.text) for edit in decision.edits if edit.reason == RECALL)
            row.shadow_chars += sum(edit.saved for edit in decision.shadow)
    row.new_cuts = sum(len(decision.omissions) for decision in exchange.decided_here)
    row.recalls = sum(edit.reason == RECALL for decision in exchange.decided_here for edit in decision.edits)


def tally_reply(exchange: Exchange, output: list[Parsed]) -> None:
    row, reply, dialect = exchange.row, exchange.reply, exchange.request.dialect
    row.status, row.response_id, row.model = reply.status, reply.id and reply.id[:200], row.model or reply.model
    if usage := reply.usage:
        row.input, row.cache_read, row.cache_write = usage.input, usage.cache_read, usage.cache_write
        row.cache_write_1h = usage.cache_write_1h
        row.output = usage.output if reply.is_complete else None  # A stream opens with a count of almost nothing.
    if reply.is_complete:
        row.signed_out = sum(isinstance(event, Signed) for item in output for event in item.events)
    row.binding_errors = int(reply.error is not None and dialect.is_binding_error(reply.error))
    row.transformations = sum(string(one.get("type")).startswith("thinking_") for one in reply.transformations)
    row.duration_ms = (time.perf_counter() - exchange.started) * 1000
