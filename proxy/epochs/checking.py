"""Checks in each reply that the provider honours the boundary."""

from typing import NamedTuple

from proxy.costs.lifetimes import FIVE_MINUTES
from proxy.dialects import Reply
from proxy.epochs import clearing
from proxy.epochs.marks import EVERYWHERE, HALTED, UNCOUNTED
from proxy.epochs.regime import InForce
from proxy.reading.placing import Placed
from proxy.store.rows import Mark, RequestRow


class Lesson(NamedTuple):
    """What a reply showed about the provider: the marks to freeze, and what the user should be told."""

    marks: list[Mark]
    notice: str | None = None


def check_reply(placed: Placed, in_force: InForce, reply: Reply) -> Lesson | None:
    """The request's row already holds the reply's usage."""
    request, row, regime = placed.request, placed.row, in_force.regime
    if regime.is_halted or row.kind != "generate" or not reply.is_complete:
        return None
    if not in_force.clearing.betas(request, regime):  # The provider was asked for nothing.
        return None
    anchor = regime.moves[0].anchor
    expected, if_uncounted = clearing.expected_counts(request, regime)
    reported = clearing.reported_count(reply.applied_edits or ())
    if reported == if_uncounted != expected:
        return Lesson([Mark(anchor, UNCOUNTED), Mark(EVERYWHERE, UNCOUNTED)])
    if reported != expected:
        fault = f"the provider cleared {reported} results where {expected} were expected"
    elif not row.notice and _missed_cache_again(row, placed.lineage.parent):
        fault = "the provider missed its cache twice in a row although the boundary stood still"
    else:
        return None
    return Lesson([Mark(anchor, HALTED)], f"{fault}, so the boundary will not move again in this conversation")


def _missed_cache_again(row: RequestRow, parent: RequestRow | None) -> bool:
    """Providers miss now and then for no reason. A boundary that they mishandle would make every request miss."""
    if not parent or row.model != parent.model or row.at - parent.at > FIVE_MINUTES or not parent.cache_write:
        return False
    if not row.prefix == parent.prefix == "stable" or row.cache_read is None or parent.cache_read is None:
        return False
    return 2 * max(row.cache_read, parent.cache_read) < parent.cache_read + parent.cache_write
