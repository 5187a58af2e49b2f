"""How long a pause must be before the provider's cache can be taken for cold."""

from collections.abc import Iterator
from typing import NamedTuple

from proxy.costs.lifetimes import HOUR, LIFETIMES, lifetime_of
from proxy.reading.placing import Placed
from proxy.store.ledger import Ledger
from proxy.store.rows import RequestRow

_LONGEST_LIFETIME = max(LIFETIMES.values())
_EVIDENCE_SECONDS = 30 * 86_400
_EVIDENCE_PAUSES = 50
_AFTER_A_PAUSE = (
    "WHERE dialect = ? AND model = ? AND at > ? AND prefix = 'stable' AND cache_read IS NOT NULL AND EXISTS ("
    " SELECT 1 FROM requests AS earlier WHERE earlier.id = requests.parent AND requests.at - earlier.at > ?"
    " AND earlier.model = requests.model AND earlier.input > 0 AND COALESCE(earlier.lifetime, 0) <= ?"
    f") ORDER BY at DESC LIMIT {_EVIDENCE_PAUSES}"
)


class Pause(NamedTuple):
    seconds: float
    was_warm: bool


def cold_after(placed: Placed, ledger: Ledger, idle: float) -> int:
    """The seconds after which this request's cache is cold. The ledger is asked only if `idle` leaves a doubt."""
    request, parent = placed.request, placed.lineage.parent
    asked = max(request.lifetime or 0, (parent and parent.lifetime) or 0)
    assumed, promised = asked or HOUR, lifetime_of(request.dialect.name, asked)
    if request.dialect.has_exact_lifetime or idle <= promised:
        return assumed
    return lifetime_shown(list(_pauses(ledger, placed.row, promised)), assumed)


def lifetime_shown(pauses: list[Pause], assumed: int) -> int:
    """The shortest pause that found the cache cold, among those longer than any that found it warm.

    A move hides whether the cache was warm. So once the cache has outlived its promise, Limpet waits to see it cold.
    """
    longest_warm = max((pause.seconds for pause in pauses if pause.was_warm), default=0)
    bound = max(longest_warm, _LONGEST_LIFETIME) if longest_warm else assumed
    return int(min([bound, *(pause.seconds for pause in pauses if pause.seconds > longest_warm)]))


def _pauses(ledger: Ledger, now: RequestRow, promised: int) -> Iterator[Pause]:
    """This model's latest pauses beyond the promised lifetime, after which nothing but time could cause a miss."""
    since = now.at - _EVIDENCE_SECONDS
    for row in ledger.requests.select(_AFTER_A_PAUSE, now.dialect, now.model, since, promised, promised):
        if before := ledger.requests.first("WHERE id = ?", row.parent):
            # A cold request may still read a preamble that it shares with other conversations.
            yield Pause(row.at - before.at, was_warm=2 * (row.cache_read or 0) >= (before.input or 0))
