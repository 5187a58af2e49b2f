"""What the marks in a request's history add up to: where its boundary lies, and which results go as originals.

A mark is anchored on something in the history, so retries, forks, rewinds and restarts all find the same ones.
The kinds and their payloads are part of the store format.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from policies.keys import digest
from proxy.dialects import MESSAGES
from proxy.reading.reader import Request
from proxy.store.rows import Mark

ORIGINALS = "originals"
"""On a signed block: it was signed against the originals of the results `keys`."""
MOVE = "move"
"""The boundary now follows the result `boundary`; `cleared` lists the results that this move took."""
UNDONE = "undone"
"""The provider rejected the move with this anchor."""
HALTED = "halted"
"""The provider did not behave as expected, so there are no more moves."""
UNCOUNTED = "uncounted"
"""The provider does not count excluded tools towards `keep`."""
EVERYWHERE = "*"
"""The anchor of what was learnt about the provider. It shapes new moves only."""


@dataclass(slots=True)
class Regime:
    originals: set[str] = field(default_factory=set)
    moves: list[Mark] = field(default_factory=list)
    """Those in force, oldest first."""
    cleared: set[str] = field(default_factory=set)
    boundary: int = 0
    """How many items lie behind the boundary."""
    is_halted: bool = False
    is_uncounted: bool = False
    id: str = ""


def provider_clears(request: Request) -> bool:
    """Signed history is never edited, so with Messages the provider does the clearing."""
    return request.dialect is MESSAGES


def anchors(request: Request, start: int = 0) -> list[str]:
    return [anchor for item in request.items[start:] for anchor in (*item.signed, item.anchor) if anchor]


def regime_of(request: Request, marks: Iterable[Mark]) -> Regime:
    order = {anchor: place for place, anchor in enumerate(anchors(request))}
    present = sorted((mark for mark in marks if mark.anchor in order), key=lambda mark: (order[mark.anchor], mark.kind))
    kinds = {mark.kind for mark in present}
    undone = {mark.anchor for mark in present if mark.kind == UNDONE}
    regime = Regime(is_halted=bool(undone) or HALTED in kinds, is_uncounted=UNCOUNTED in kinds)
    ends = {slot.key: index + 1 for index, item in enumerate(request.items) for slot in item.slots}
    in_force = []
    for mark in present:
        if mark.kind == ORIGINALS:
            regime.originals.update(mark.payload["keys"])
            if not provider_clears(request):
                regime.cleared -= regime.originals
            in_force.append(mark)
        elif mark.kind == MOVE and mark.payload["boundary"] in ends:  # A compaction leaves the boundary out.
            if mark.anchor in undone or (undone and provider_clears(request)):
                continue
            regime.moves.append(mark)
            regime.cleared.update(key for key in mark.payload["cleared"] if key in ends)
            regime.boundary = max(regime.boundary, ends[mark.payload["boundary"]])
            regime.is_uncounted |= mark.payload["uncounted"]
            in_force.append(mark)
    if in_force:
        regime.id = digest(*(f"{mark.kind} {mark.anchor}" for mark in in_force), str(regime.is_uncounted))
    return regime
