"""Expresses the boundary as Anthropic's `clear_tool_uses` edit, which leaves signed history valid."""

from collections.abc import Iterable

from proxy.base.jsonspans import Splice
from proxy.deciding.splice import set_member
from proxy.dialects.base import Json, member, objects, string
from proxy.epochs.marks import Regime, move_in
from proxy.reading.reader import Request

BETA = "context-management-2025-06-27"
CLEAR_TOOL_USES = "clear_tool_uses_20250919"
_MEMBER = "context_management"


def _edits(request: Request) -> list[Json]:
    return objects(member(request.fields, _MEMBER, "edits"))


def accepts_edit(request: Request) -> bool:
    """A client's own clearing comes first, and compaction and thread requests may carry none."""
    has_own = any(string(edit.get("type")).startswith("clear_tool_uses") for edit in _edits(request))
    return not has_own and not request.fields.get("compaction") and not request.fields.get("thread")


def _excluded(regime: Regime) -> list[str]:
    return sorted({tool for move in regime.moves for tool in move_in(move)["exclude"]})


def _tools(request: Request, start: int, stop: int | None = None) -> list[str]:
    return [tool for item in request.items[start:stop] for _, tool in item.calls]


def boundary_edit(request: Request, regime: Regime) -> Json:
    """`keep` grows by one with each tool use, so the same results are cleared on every request."""
    excluded = _excluded(regime)
    keep = sum(not (regime.is_uncounted and tool in excluded) for tool in _tools(request, regime.boundary))
    return {
        "type": CLEAR_TOOL_USES,
        "trigger": {"type": "tool_uses", "value": 1},
        "keep": {"type": "tool_uses", "value": keep},
    } | ({"exclude_tools": excluded} if excluded else {})


def expected_counts(request: Request, regime: Regime) -> tuple[int, int]:
    """How many uses the provider should report cleared, and how many if it leaves excluded tools out of `keep`."""
    excluded = _excluded(regime)
    behind = sum(tool not in excluded for tool in _tools(request, 0, regime.boundary))
    overcount = 0 if regime.is_uncounted else sum(tool in excluded for tool in _tools(request, regime.boundary))
    return behind, max(0, behind - overcount)


def reported_count(applied_edits: Iterable[Json]) -> int:
    counts = [edit.get("cleared_tool_uses") for edit in applied_edits if edit.get("type") == CLEAR_TOOL_USES]
    return sum(count for count in counts if isinstance(count, int))


def add_context_edit(request: Request, edit: Json) -> Splice:
    """Merge `edit` into the client's own, after `clear_thinking`, which has to come first."""
    edits = _edits(request)
    at = sum(string(one.get("type")).startswith("clear_thinking") for one in edits[:1])
    given = request.fields.get(_MEMBER)
    merged = (given if isinstance(given, dict) else {}) | {"edits": [*edits[:at], edit, *edits[at:]]}
    return set_member(request, _MEMBER, merged)
