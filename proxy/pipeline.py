"""The one path that every request takes, whatever its dialect or transport.

A transport calls `prepare`, sends `exchange.body`, and fills `exchange.reply` from a copy of the answer. If that is
a 400 it offers it to `second_try`, and reports an accepted second try to `accepted`. It always ends with `finish`.
"""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from logging import DEBUG, ERROR, INFO, WARNING
from typing import Self

from judge.protocol import Judge
from policies.decision import Decision, RenderError
from policies.epoch import cleared_key
from policies.gate import context_tokens
from policies.planner import Planner
from proxy.base.background import Background
from proxy.base.caches import Lru
from proxy.base.jsonspans import MAX_DEPTH, NotJson, Splice, TooDeep, apply_splices
from proxy.base.logs import log
from proxy.deciding.decider import Decider
from proxy.deciding.judging import Judging
from proxy.deciding.splice import splices_for
from proxy.dialects import Reply
from proxy.dialects.base import string
from proxy.epochs import clearing
from proxy.epochs.moves import Epochs, FullResendNeeded
from proxy.epochs.regime import EVERYWHERE, anchors, provider_clears, regime_of
from proxy.epochs.second_try import plan_second_try
from proxy.errors import Refusal
from proxy.exchange import Exchange, Incoming, Observer
from proxy.reading.hints import client_of, session_of
from proxy.reading.lineage import Lineage, check_prefix, new_links, trace
from proxy.reading.reader import Held, Reader, Request
from proxy.recording.tally import tally_reply, tally_request
from proxy.settings import Settings
from proxy.store import Store, StoreBusy, StoreError
from proxy.store.rows import JudgeRow, RequestRow

_HELD_CHARS = 32_000_000
_QUICK_BYTES = 1_000_000
"""Splicing a body this small takes less time than handing it to a thread."""


def _new_id(now: float) -> str:
    """Ids sort by time, which keeps inserts at the end of their index."""
    return f"{int(now * 1000):011x}{os.urandom(5).hex()}"


@contextmanager
def _refusing() -> Iterator[None]:
    """Forwarding the originals instead would break the prefix, so every failure here stops the request."""
    try:
        yield
    except TooDeep:
        raise Refusal(422, f"Limpet: the request nests deeper than {MAX_DEPTH} levels, which is the limit.") from None
    except StoreError as error:
        log(ERROR, "the store failed", cause=str(error))
        raise Refusal(503, f"Limpet: {error}", retry=isinstance(error, StoreBusy)) from error
    except RenderError as error:
        log(ERROR, "a frozen decision cannot be rendered", cause=str(error))
        remedy = "Restore the store from a backup, or run `limpet forget` on this conversation."
        raise Refusal(503, f"Limpet: a frozen decision cannot be rendered: {error}. {remedy}") from error
    except (FullResendNeeded, Refusal):
        raise
    except Exception as error:
        log(ERROR, "a request could not be prepared", error)
        remedy = "Nothing was sent. Please report this, with the trace in Limpet's log."
        raise Refusal(
            503, f"Limpet: an internal error ({type(error).__name__}) stopped the request. {remedy}"
        ) from error


class Pipeline:
    """Use it with `async with`. The store stays the caller's to close."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        judge: Judge | None = None,
        *,
        observers: Sequence[Observer] = (),
        clock: Callable[[], float] = time.time,
        planner: Planner | None = None,
    ) -> None:
        self.settings = settings
        self.store = store
        self._observers = observers
        self._clock = clock
        self._reader = Reader()
        self._judging = Judging(judge, settings, self._record_round) if judge else None
        self._decider = Decider(settings, store, self._judging, planner or Planner(settings.rules))
        self._epochs = Epochs(settings, store)
        self._held: Lru[str, Held] = Lru(_HELD_CHARS)
        self._background = Background()

    async def __aenter__(self) -> Self:
        if self._judging:
            self._judging.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._decider.close()
        await self._background.close(grace=self.settings.store_timeout_seconds)
        if self._judging:
            await self._judging.close()

    async def prepare(self, incoming: Incoming) -> Exchange | None:
        """None means that the body is not a request that Limpet can read, and goes upstream as it is.

        Raises `Refusal`, and over WebSocket `FullResendNeeded`.
        """
        with _refusing():
            exchange = await asyncio.to_thread(self._open, incoming, time.perf_counter())
            if exchange:
                await self.decide(exchange)
                await self._seal(exchange)
            return exchange

    async def decide(self, exchange: Exchange) -> None:
        """Complete `exchange.decisions`. Counting tokens makes no new ones."""
        if exchange.row.kind != "count":
            await self._decider.decide(exchange)

    def splices(self, exchange: Exchange) -> list[Splice]:
        """Every change to the body, in order."""
        request, regime = exchange.request, exchange.regime
        splices = list(splices_for(request, exchange.applied()))
        if regime.moves and provider_clears(request) and clearing.accepts_edit(request):
            exchange.betas = (clearing.BETA,)
            return sorted([*splices, clearing.add_context_edit(request, clearing.boundary_edit(request, regime))])
        return splices

    def sent(self, exchange: Exchange) -> asyncio.Future[None]:
        """Check the request's prefix and record it, once. Neither changes it, so the provider need not wait."""
        if exchange.noting is None:
            exchange.noting = self._background.run(asyncio.to_thread(self._note, exchange))
        return exchange.noting

    async def second_try(self, first: Exchange) -> Exchange | None:
        """The request to send in place of one that was rejected, if Limpet's own changes may be the cause."""
        plan = plan_second_try(first)
        if plan is None:
            return None
        row = replace(first.row, id=_new_id(self._clock()), resent=plan.why)
        marks = [*first.marks, plan.mark]
        second = replace(first, row=row, marks=marks, betas=(), decided_here=[], verdicts=None, reply=Reply())
        second.noting = None
        second.regime, second.on_acceptance = regime_of(second.request, marks), plan
        await self.finish(first)
        if plan.is_certain:
            await self.accepted(second)
        with _refusing():
            await self._seal(second)
        return second

    async def accepted(self, exchange: Exchange) -> None:
        """Call before relaying any of a successful reply: reasoning in it is bound to what was sent."""
        plan, row = exchange.on_acceptance, exchange.row
        if plan:
            with _refusing():
                await asyncio.to_thread(self.store.decisions.add_marks, [plan.mark], row.conversation, row.at)
            exchange.on_acceptance, row.notice = None, plan.notice
            log(WARNING, plan.notice, conversation=row.conversation)

    def finish(self, exchange: Exchange) -> asyncio.Future[None]:
        """Record the outcome, once. It goes on even if the caller does not wait, or is cancelled."""
        if exchange.finishing is None:
            exchange.finishing = self._background.run(self._finish_once_noted(exchange))
        return asyncio.shield(exchange.finishing)

    def hold(self, exchange: Exchange) -> None:
        """Call before relaying the end of a reply: the client may continue from its id at once."""
        request, reply, own = exchange.request, exchange.reply, exchange.incoming.held
        if not reply.id or not reply.is_complete or (own is None and not request.dialect.is_held(request.fields)):
            return
        held = self._reader.hold(request, exchange.forwarded, reply.output)
        if own is not None:
            own.put(reply.id, held)
        else:
            previous = request.dialect.continues(request.fields)
            if previous and (parent := self._held.take(previous)):  # Its text is shared, so only its lists now weigh.
                self._held.put(previous, parent, 1_000 + 100 * len(parent.items) + len(request.raw))
            self._held.put(reply.id, held, 1_000 + sum(600 + len(raw) for raw in held.raws))

    async def _seal(self, exchange: Exchange) -> None:
        incoming, request = exchange.incoming, exchange.request
        if len(incoming.body) <= _QUICK_BYTES:
            self._render(exchange)
        else:
            await asyncio.to_thread(self._render, exchange)
        if incoming.reports_sending and not self.settings.record and not request.dialect.is_held(request.fields):
            return
        try:
            await asyncio.shield(self.sent(exchange))
        except asyncio.CancelledError:  # The client hung up, and no transport will close the record that is opening.
            self.finish(exchange)
            raise

    async def _finish_once_noted(self, exchange: Exchange) -> None:
        await asyncio.wait([self.sent(exchange)])
        await asyncio.to_thread(self._finish, exchange)

    def _open(self, incoming: Incoming, started: float) -> Exchange | None:
        def find_held(response_id: str) -> Held | None:
            return (incoming.held and incoming.held.get(response_id)) or self._held.get(response_id)

        try:
            request = self._reader.read(incoming.endpoint.dialect, incoming.body.decode("latin-1"), find_held)
        except NotJson:
            log(WARNING, "a body that is not a JSON object is relayed unread")
            return None
        if incoming.transport == "websocket" and request.fields.get("type") != "response.create":
            return None
        row = self._row(incoming, request)
        lineage = Lineage()
        if row.kind in ("generate", "compact") and request.items:
            # The ledger is read before the marks: a rival that has recorded its request has also committed its move.
            lineage = trace(self.store.ledger, request, row.session, needs_last_served=row.policy == "epoch")
            self._place(row, request, lineage)
        exchange = Exchange(incoming, request, row, lineage, started)
        self._load_frozen(exchange)
        try:
            has_moved = self._epochs.move_if_due(exchange)
        except (FullResendNeeded, StoreError):
            raise
        except Exception as error:
            log(ERROR, "planning a move failed, so the boundary stays", error)
        else:
            if has_moved:
                self._load_frozen(exchange)
        return exchange

    def _row(self, incoming: Incoming, request: Request) -> RequestRow:
        now = self._clock()
        return RequestRow(
            _new_id(now),
            now,
            run=incoming.run,
            session=session_of(incoming.headers),
            client=client_of(incoming.headers),
            project=request.project,
            dialect=request.dialect.name,
            transport=incoming.transport,
            kind="warmup" if request.fields.get("generate") is False else incoming.endpoint.kind,
            policy=self.settings.policy,
            model=string(request.fields.get("model"))[:200] or None,
            system_digest=request.system.digest,
            tools_digest=request.tools.digest,
            lifetime=request.lifetime,
            items=len(request.items),
            chars=request.chars(len(request.items)),
        )

    def _place(self, row: RequestRow, request: Request, lineage: Lineage) -> None:
        parent = lineage.parent
        row.conversation = (parent and parent.conversation) or os.urandom(6).hex()
        if parent:
            row.parent, row.project = parent.id, row.project or parent.project
        if parent and not lineage.is_guessed:
            known = parent.context_tokens if parent.input is None else parent.input
            row.context_tokens = context_tokens(row.chars, request.chars(lineage.shared), parent.chars, known)
        else:
            row.context_tokens = context_tokens(row.chars, 0, 0, None)

    def _load_frozen(self, exchange: Exchange) -> None:
        request, decisions = exchange.request, self.store.decisions
        state = decisions.state()
        self._decider.notice_generation(state.generation)
        if state.has_marks:
            exchange.marks = decisions.marks([EVERYWHERE, *anchors(request)])
            exchange.regime = regime_of(request, exchange.marks)
        keys = [slot.key for item in request.items for slot in item.slots]
        cleared = list(map(cleared_key, exchange.regime.cleared))
        exchange.decisions = self._decider.frozen(keys + cleared)
        for key in cleared:  # A move outlives a forgotten conversation if another holds its anchor.
            exchange.decisions.setdefault(key, Decision(key))
        exchange.undecided = {key for key in keys if key not in exchange.decisions}

    def _render(self, exchange: Exchange) -> None:
        splices = self.splices(exchange)
        exchange.raw = apply_splices(exchange.request.raw, splices) if splices else exchange.request.raw
        exchange.body = exchange.raw.encode("latin-1") if splices else exchange.incoming.body
        exchange.row.overhead_ms = (time.perf_counter() - exchange.started) * 1000

    def _note(self, exchange: Exchange) -> None:
        request, row, lineage = exchange.request, exchange.row, exchange.lineage
        exchange.forwarded = self._reader.read_forwarded(request, exchange.raw)
        regime = exchange.regime.id
        if row.conversation:
            row.prefix, row.prefix_where = check_prefix(
                request, exchange.forwarded, lineage, regime, exchange.undecided
            )
        if row.prefix == "limpet_changed":
            event = "LIMPET CHANGED HISTORY THAT IT HAD ALREADY FORWARDED. This is a bug: please report it"
            log(ERROR, event, conversation=row.conversation, request=row.id, where=row.prefix_where)
        tally_request(exchange)
        links = new_links(request, exchange.forwarded, lineage, regime, row.id) if row.conversation else []
        start = 0 if lineage.is_guessed or row.prefix == "moved" else lineage.shared
        keys = {slot.key for item in request.items[start:] for slot in item.slots}
        keys.update(map(cleared_key, keys & exchange.regime.cleared))
        keys.update(mark.anchor for mark in exchange.marks)
        with self._bookkeeping():
            self.store.ledger.add_request(row, links, keys)
        self._tell(lambda observer: observer.forwarding(exchange))

    def _finish(self, exchange: Exchange) -> None:
        row = exchange.row
        output = list(map(exchange.request.dialect.parse, exchange.reply.output))
        tally_reply(exchange, output)
        with self._bookkeeping():
            self._epochs.check_reply(exchange)
            self.store.ledger.finish_request(row, [item.sealed_summary for item in output if item.sealed_summary])
        named = ("conversation", "status", "prefix", "prefix_where", "saved_chars", "input", "cache_read")
        log(INFO if row.conversation else DEBUG, "request", **{name: getattr(row, name) for name in named})
        if row.binding_errors or row.transformations:
            log(WARNING, "the provider found reasoning bound to another history", conversation=row.conversation)
        self._tell(lambda observer: observer.finished(exchange))

    def _record_round(self, row: JudgeRow) -> None:
        with self._bookkeeping():
            self.store.ledger.add_judge_round(row)
        self._tell(lambda observer: observer.judged(row))

    @contextmanager
    def _bookkeeping(self) -> Iterator[None]:
        """A request whose decisions are committed goes on, even if its record cannot be written."""
        try:
            yield
        except StoreError as error:
            log(WARNING, "a record was not written", cause=str(error))

    def _tell(self, call: Callable[[Observer], None]) -> None:
        for observer in self._observers:
            try:
                call(observer)
            except Exception as error:
                log(ERROR, "an observer failed", error, observer=type(observer).__name__)
