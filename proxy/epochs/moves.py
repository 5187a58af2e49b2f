"""Moves the clearing boundary, and checks in each reply that the provider honours it."""

from collections.abc import Sequence
from dataclasses import dataclass
from logging import WARNING

from policies import epoch
from policies.actions import Action, describe
from policies.conversation import Call, Result
from policies.decision import Decision
from policies.draft import Draft
from policies.protection import is_protected_tool
from proxy.base.logs import log
from proxy.epochs import clearing
from proxy.epochs.regime import EVERYWHERE, HALTED, MOVE, UNCOUNTED, provider_clears
from proxy.exchange import Exchange
from proxy.reading.credentials import shows_credential
from proxy.reading.history import after_last_assistant
from proxy.reading.reader import Request
from proxy.settings import Settings
from proxy.store import Store
from proxy.store.rows import Mark


class FullResendNeeded(Exception):
    """The boundary is due to move, but the history that it would change is held by the provider."""


@dataclass(frozen=True, slots=True)
class _Old:
    """A result that a move would pass."""

    standing: epoch.Standing
    action: Action | None


def _standing(exchange: Exchange) -> list[epoch.Standing]:
    applied, start = exchange.applied(), exchange.regime.boundary
    return [
        epoch.Standing(key, index, chars - sum(edit.saved for edit in applied.get(key, Decision(key)).edits))
        for index, item in enumerate(exchange.request.items[start:], start)
        for key, _, chars in item.slots
    ]


def _with_actions(request: Request, passed: Sequence[epoch.Standing], start: int) -> list[_Old]:
    by_key = {standing.key: standing for standing in passed}
    calls: dict[str, Call] = {}
    found = []
    while start and request.items[start - 1].slots:  # A boundary may part parallel results from their calls.
        start -= 1
    while start and request.items[start - 1].is_assistant:
        start -= 1
    for index in range(start, passed[-1].item + 1):
        item = request.items[index]
        if item.calls:
            calls.update({event.id: event for event in request.parse(index).events if isinstance(event, Call)})
        for key, call_id, _ in item.slots:
            if key in by_key:
                found.append(_Old(by_key[key], describe(calls[call_id]) if call_id in calls else None))
    return found


def _result(request: Request, standing: epoch.Standing) -> Result:
    keys = [slot.key for slot in request.items[standing.item].slots]
    return request.parse(standing.item).results[keys.index(standing.key)]


class Epochs:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._rules = settings.rules
        self._store = store

    def move_if_due(self, exchange: Exchange) -> bool:
        """Commit a move if one is due. The caller then reads the marks again, since another writer may have won."""
        request, lineage, settings = exchange.request, exchange.lineage, self._settings
        # An anchor that was forwarded before is a retry, which has to look as it did the first time.
        anchor = next((item.anchor for item in reversed(request.items[lineage.shared :]) if item.anchor), None)
        if not anchor or not lineage.parent or lineage.last_served is None or not self._may_move(exchange, anchor):
            return False
        seen = after_last_assistant(request.items)
        passed = epoch.behind_next_boundary(_standing(exchange), settings.epoch_keep_results, seen)
        idle = exchange.row.at - lineage.last_served
        lifetime = max(request.lifetime or 0, lineage.parent.lifetime or 0)

        def cause_for(results: Sequence[epoch.Standing]) -> epoch.Cause | None:
            chars = sum(one.chars for one in results if one.chars >= settings.min_result_chars)
            return epoch.cause_of_move(idle, lifetime, chars, settings.epoch_clear_tokens)

        if not (cause := cause_for(passed)):  # This bound is cheap; finding what is protected is not.
            return False
        old = _with_actions(request, passed, exchange.regime.boundary)
        excluded = self._excluded_tools(request, old)
        taken = [one for one in old if self._takes(exchange, one, excluded, cause)]
        if not cause_for([one.standing for one in taken]):
            return False
        if self._store.ledger.is_paused(exchange.row.conversation, exchange.row.project):
            return False
        if request.held.has_results:
            raise FullResendNeeded
        cleared = self._clear(exchange, taken)
        payload = {"boundary": passed[-1].key, "exclude": sorted(excluded), "cause": cause, **cleared}
        self._store.decisions.add_marks([Mark(anchor, MOVE, payload)], exchange.row.conversation, exchange.row.at)
        return True

    def check_reply(self, exchange: Exchange) -> None:
        regime, row = exchange.regime, exchange.row
        if not regime.moves or regime.is_halted or row.kind != "generate" or not exchange.reply.is_complete:
            return
        anchor, marks, fault = regime.moves[0].anchor, [], None
        if exchange.betas:
            expected, if_uncounted = clearing.expected_counts(exchange.request, regime)
            reported = clearing.reported_count(exchange.reply.applied_edits or ())
            if reported == if_uncounted != expected:
                marks = [Mark(anchor, UNCOUNTED), Mark(EVERYWHERE, UNCOUNTED)]
            elif reported != expected:
                fault = f"the provider cleared {reported} results where {expected} were expected"
            elif not row.notice and _missed_cache_again(exchange):
                fault = "the provider missed its cache twice in a row although the boundary stood still"
        if fault:
            row.notice = f"{fault}, so the boundary will not move again in this conversation"
            log(WARNING, row.notice, conversation=row.conversation)
            marks = [Mark(anchor, HALTED)]
        if marks:
            self._store.decisions.add_marks(marks, row.conversation, row.at)

    def _may_move(self, exchange: Exchange, anchor: str) -> bool:
        request, regime = exchange.request, exchange.regime
        if self._settings.policy != "epoch" or exchange.row.kind != "generate" or regime.is_halted:
            return False
        if request.held.is_partial or any(mark.anchor == anchor for mark in exchange.marks):
            return False
        if provider_clears(request):
            return clearing.accepts_edit(request)
        return exchange.incoming.transport == "websocket" or not request.held.items

    def _excluded_tools(self, request: Request, old: list[_Old]) -> set[str]:
        """Only those behind the boundary are named: whether they count towards `keep` then matters least."""
        actions = [one.action for one in old if one.action and provider_clears(request)]
        return {action.tool for action in actions if is_protected_tool(action, self._rules.protect_tools)}

    def _takes(self, exchange: Exchange, old: _Old, excluded: set[str], cause: epoch.Cause) -> bool:
        if provider_clears(exchange.request):
            return old.action is None or old.action.tool not in excluded
        decision = exchange.decisions.get(old.standing.key, Decision(old.standing.key))
        is_large = old.standing.chars >= self._rules.min_result_chars
        return is_large and epoch.may_replace(old.action, decision, self._rules, cause)

    def _clear(self, exchange: Exchange, taken: list[_Old]) -> dict[str, object]:
        """Freeze the second decisions of the results that a move takes. Returns the move's record of them."""
        request, row, whole = exchange.request, exchange.row, provider_clears(exchange.request)
        drafts: dict[str, tuple[Draft, str]] = {}
        for old in taken:
            key = old.standing.key
            draft = Draft(epoch.cleared_key(key), "epoch")
            result = _result(request, old.standing) if old.standing.chars >= self._rules.min_result_chars else None
            if old.action and result and not shows_credential(result, exchange.incoming.headers):
                draft = epoch.clear(
                    key, result, old.action, self._rules, whole=whole, has_shell=request.tools.has_shell
                )
            if whole or sum(map(len, draft.omitted().values())) > self._saved(exchange, key):
                drafts[key] = (draft, old.action.label if old.action else "")
        frozen, _ = self._store.decisions.freeze(list(drafts.values()), row.conversation, row.at)
        index = [(frozen[draft.key].marker_id, label) for draft, label in drafts.values()]
        return {
            "cleared": list(drafts),
            "index": [entry for entry in index if entry[0] and whole],
            "uncounted": exchange.regime.is_uncounted or Mark(EVERYWHERE, UNCOUNTED) in exchange.marks,
        }

    def _saved(self, exchange: Exchange, key: str) -> int:
        return sum(edit.end - edit.start for edit in exchange.decisions.get(key, Decision(key)).omissions)


def _missed_cache_again(exchange: Exchange) -> bool:
    """Providers miss now and then for no reason. A boundary that they mishandle would make every request miss."""
    row, parent = exchange.row, exchange.lineage.parent
    if not parent or row.model != parent.model or row.at - parent.at > 300 or not parent.cache_write:
        return False
    if not row.prefix == parent.prefix == "stable" or row.cache_read is None or parent.cache_read is None:
        return False
    return 2 * max(row.cache_read, parent.cache_read) < parent.cache_read + parent.cache_write
