"""Finds a request's parent, and checks that what they share is forwarded as it was before."""

from dataclasses import dataclass
from itertools import groupby

from proxy.reading.history import Item
from proxy.reading.reader import Request
from proxy.store.ledger import Ledger
from proxy.store.rows import ConversationRow, Link, Prefix, RequestRow

_USUAL_NEW_ITEMS = 12


@dataclass(frozen=True, slots=True)
class Lineage:
    parent: RequestRow | None = None
    conversation: ConversationRow | None = None
    shared: int = 0
    """How many items some recorded request began with too."""
    link: Link | None = None
    """How those were forwarded."""
    is_guessed: bool = False
    """The parent was found by a header or a response id, not by its history."""
    last_served: float | None = None
    """Looked up only for the policy that acts on a pause."""


def _deepest_link(ledger: Ledger, items: list[Item]) -> tuple[int, Link | None]:
    recent = max(0, len(items) - _USUAL_NEW_ITEMS)
    for start, stop in ((recent, len(items)), (0, recent)):
        links = ledger.links(item.chain for item in items[start:stop])
        for index in range(stop - 1, start - 1, -1) if links else ():
            if link := links.get(items[index].chain):
                return index + 1, link
    return 0, None


def _guess_parent(ledger: Ledger, request: Request, session: str | None) -> RequestRow | None:
    if request.held.is_partial:
        previous = request.dialect.continues(request.fields)
        if answered := ledger.requests.first("WHERE response_id = ? AND conversation IS NOT NULL", previous):
            return answered
    clause = "WHERE session = ? AND dialect = ? ORDER BY items DESC, last_seen DESC"
    latest = ledger.conversations.first(clause, session, request.dialect.name) if session else None
    parent = latest and ledger.requests.first("WHERE id = ?", latest.last_request)
    # A call for a title or a suggestion shares the session, but has neither its tools nor any answer yet.
    if parent and (parent.tools_digest == request.tools.digest or any(item.is_assistant for item in request.items)):
        return parent
    return None


def trace(ledger: Ledger, request: Request, session: str | None, *, needs_last_served: bool) -> Lineage:
    shared, link = _deepest_link(ledger, request.items)
    parent = link and ledger.requests.first("WHERE id = ?", link.request)
    # Unrelated conversations may open alike; only an answer, or the whole of a request, shows that they are one.
    is_related = parent is not None and (
        any(item.is_assistant for item in request.items[:shared])
        or (shared >= parent.items and (parent.session, parent.system_digest) == (session, request.system.digest))
    )
    if not is_related:
        parent = _guess_parent(ledger, request, session)
    conversation = ledger.conversations.first("WHERE id = ?", parent.conversation) if parent else None
    last_served = ledger.last_served(parent.conversation) if parent and needs_last_served else None
    return Lineage(parent, conversation, shared, link, not is_related, last_served)


def _rewrites_history(request: Request, lineage: Lineage, undecided: set[str]) -> bool:
    """Whether what follows the shared items is old material in a new form, rather than the next turn."""
    assert lineage.parent is not None
    if lineage.shared < lineage.parent.items:
        return not request.held.is_partial
    if lineage.conversation is None or lineage.conversation.items <= lineage.shared:
        return False
    rest = request.items[lineage.shared :]
    turns = sum(is_assistant for is_assistant, _ in groupby(item.is_assistant for item in rest))
    return turns > 1 or any(slot.key not in undecided for item in rest for slot in item.slots)


def check_prefix(
    request: Request, forwarded: list[Item], lineage: Lineage, regime: str, undecided: set[str]
) -> tuple[Prefix, str | None]:
    """The verdict on a request, and where the change is. `undecided` holds the results that were new in it."""
    parent, link, shared = lineage.parent, lineage.link, lineage.shared
    field = request.dialect.history_field
    if link and link.regime == regime and (len(forwarded) < shared or forwarded[shared - 1].chain != link.forwarded):
        return "limpet_changed", f"{field}.0-{shared - 1}"
    if parent is None:
        return "first", None
    if parent.regime != regime and regime:
        return "moved", None
    if request.tools.digest != parent.tools_digest and not request.held.is_partial:
        return "client_edit", "tools"
    if request.system.digest != parent.system_digest and not request.held.is_partial:
        return "client_edit", "system"
    if _rewrites_history(request, lineage, undecided):
        return "client_edit", f"{field}.{shared}"
    if lineage.is_guessed and request.held.is_partial:
        return "unchecked", None
    return ("stable" if parent.regime == regime else "moved"), None


def new_links(request: Request, forwarded: list[Item], lineage: Lineage, regime: str, request_id: str) -> list[Link]:
    """One for each new item, and always one for the last, so that a retry becomes the next request's parent."""
    start = max(0, min(lineage.shared, len(request.items) - 1))
    pairs = zip(request.items[start:], forwarded[start:], strict=False)
    return [Link(received.chain, sent.chain, regime, request_id) for received, sent in pairs]
