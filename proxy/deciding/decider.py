"""Gives every new result its one decision: rules, at most one round of judging, then the commit."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from logging import ERROR

from judge.protocol import Batch, Verdicts
from policies.context import Context
from policies.conversation import Result
from policies.decision import Decision, Omitted, render
from policies.draft import Draft
from policies.epoch import index_note
from policies.planner import Circumstances, Planner, Survey
from proxy.base.background import Background
from proxy.base.caches import Recent
from proxy.base.logs import log
from proxy.deciding.contexts import Contexts, add_decided
from proxy.deciding.judging import Judging
from proxy.exchange import Exchange
from proxy.reading.credentials import credentials_in, shows_credential
from proxy.reading.history import after_last_assistant
from proxy.settings import Settings
from proxy.store import Store, StoreError
from proxy.store.decisions import Frozen

_REMEMBERED_BYTES = 3_000_000
PLANNING_ERROR = "planning error"


@dataclass(slots=True)
class _Plan:
    exchange: Exchange
    context: Context | None = None
    results: list[tuple[str, Result]] = field(default_factory=list)
    """The request's unanswered results, in order."""
    surveys: dict[str, Survey] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    """Why each result with no survey is kept."""

    @property
    def to_judge(self) -> list[Survey]:
        return [survey for survey in self.surveys.values() if survey.spans]


class Decider:
    def __init__(self, settings: Settings, store: Store, judging: Judging | None, planner: Planner) -> None:
        self._settings = settings
        self._store = store
        self._judging = judging
        self._planner = planner
        self._remembered: Recent[str, Decision] = Recent(_REMEMBERED_BYTES)
        self._contexts = Contexts()
        self._generation = 0
        self._in_flight: dict[str, asyncio.Task[None]] = {}
        self._background = Background()

    def notice_generation(self, generation: int) -> None:
        if generation != self._generation:
            self._remembered.clear()
            self._contexts.clear()
            self._generation = generation

    def frozen(self, keys: list[str]) -> dict[str, Decision]:
        """Those of `keys` that have a decision."""
        self._remembered.fit(2_000 * len(keys))
        remembered = self._remembered.get
        found = {key: decision for key in keys if (decision := remembered(key))}
        if len(found) < len(keys):
            found.update(self._remember(self._store.decisions.get(key for key in keys if key not in found)))
        return found

    async def decide(self, exchange: Exchange) -> None:
        """Returns once all of the request's results have committed decisions."""
        while missing := exchange.undecided - exchange.decisions.keys():
            # The task is shielded, so a client that hangs up and retries finds the same round still running.
            if running := next((self._in_flight[key] for key in missing if key in self._in_flight), None):
                await asyncio.shield(running)
                exchange.decisions.update(await asyncio.to_thread(self.frozen, list(missing)))
            else:
                task = self._background.run(self._plan_and_commit(exchange, missing))
                self._in_flight.update(dict.fromkeys(missing, task))
                await asyncio.shield(task)

    async def close(self) -> None:
        await self._background.close(grace=self._settings.judge_deadline_seconds + 1)

    async def _plan_and_commit(self, exchange: Exchange, keys: set[str]) -> None:
        try:
            exchange.decisions.update({key: known for key in keys if (known := self._remembered.get(key))})
            plan = await asyncio.to_thread(self._begin, exchange)
            if plan and plan.context and self._judging:
                secrets = credentials_in(exchange.incoming.headers)
                batch = Batch(plan.context, plan.to_judge, exchange.row.context_tokens, secrets)
                exchange.verdicts, exchange.round = await self._judging.round(batch, exchange.row)
                await asyncio.to_thread(self._commit, plan)
        finally:
            for key in keys:
                del self._in_flight[key]

    def _begin(self, exchange: Exchange) -> _Plan | None:
        """Returns the plan if it waits for the judge, and commits it otherwise."""
        items, plan = exchange.request.items, _Plan(exchange)
        answered = after_last_assistant(items)
        for item in items[:answered]:
            for key, _, _ in item.slots:
                if key not in exchange.decisions:
                    plan.kept[key] = "seen in full"
        if plan.kept:  # Committed first, because the context is built on whichever decisions win.
            self._commit(plan)
            plan = _Plan(exchange)
        if fresh := [
            slot.key for item in items[answered:] for slot in item.slots if slot.key not in exchange.decisions
        ]:
            plan.kept = dict.fromkeys(fresh, PLANNING_ERROR)
            try:
                self._survey(plan, answered)
            except StoreError:
                raise
            except Exception as error:
                log(ERROR, "planning failed, so the new results are kept", error)
                plan.context, plan.surveys = None, {}
            if plan.to_judge:
                return plan
            self._commit(plan)
        return None

    def _survey(self, plan: _Plan, answered: int) -> None:
        exchange = plan.exchange
        context, plan.results = self._contexts.take(exchange, answered)
        given = self._circumstances(exchange, context)
        for key, result in plan.results:
            if key in plan.kept and (action := context.action_of(result)):
                is_secret = shows_credential(result, exchange.incoming.headers)  # What is omitted is stored.
                allowed = replace(given, hold="holds a credential") if is_secret else given
                plan.surveys[key] = self._planner.survey(context, key, result, action, allowed)
            elif key in plan.kept:
                plan.kept[key] = "its call is unknown"
        plan.context = context
        self._add_index(plan, context)

    def _circumstances(self, exchange: Exchange, context: Context) -> Circumstances:
        request, row, judging = exchange.request, exchange.row, self._judging
        hold = "earlier context unknown" if request.held.is_partial else ""
        if self._store.ledger.is_paused(row.conversation, row.project):
            hold = "paused"
        may_judge = judging is not None and not judging.is_resting and row.context_tokens >= self._settings.gate_tokens
        return Circumstances(partial(self._look_up, exchange, context), may_judge, request.tools.has_shell, hold)

    def _look_up(self, exchange: Exchange, context: Context, marker_id: str) -> Omitted | None:
        frozen = self._store.decisions.by_marker(marker_id)
        if frozen and (marker_id in context.marker_ids or self._is_out_of_sight(exchange, frozen)):
            return frozen.omitted
        return None

    def _is_out_of_sight(self, exchange: Exchange, frozen: Frozen) -> bool:
        """Whether a marker lies in history that the provider holds or has summarised in ciphertext."""
        carried, summary = self._store.ledger.carried, exchange.request.items[-1].sealed_summary
        if summary and summary in carried(frozen.conversation or ""):
            return True
        is_hidden = exchange.request.held.is_partial or summary is not None
        return is_hidden and frozen.decision.key in carried(exchange.row.conversation or "")

    def _add_index(self, plan: _Plan, context: Context) -> None:
        """A move often comes with a human's message, so its index waits for the next new result."""
        survey = next((one for one in reversed(plan.surveys.values()) if one.result.parts), None)
        moves = plan.exchange.regime.moves
        if survey and moves and moves[-1].anchor not in context.indexed_moves:
            # Earlier moves are listed again, since this one may have cleared their index.
            entries = [entry for move in moves for entry in move.payload["index"]]
            survey.draft.additions += index_note(survey.result, moves[-1].anchor, entries) if entries else []

    def _commit(self, plan: _Plan) -> None:
        exchange, row = plan.exchange, plan.exchange.row
        try:
            drafts = self._finish(plan)
        except Exception as error:
            log(ERROR, "planning failed, so the new results are kept", error)
            plan.context, drafts = None, {}
        labelled = [
            (drafts[key], plan.surveys[key].action.label) if key in drafts else (self._planner.keep(key, why), "")
            for key, why in plan.kept.items()
        ]
        frozen, won_all = self._store.decisions.freeze(labelled, row.conversation, row.at)
        exchange.decisions.update(self._remember(frozen))
        exchange.decided_here += frozen.values()
        if plan.context and won_all:
            try:
                for key, survey in plan.surveys.items():
                    plan.context.add_decision(survey.action, survey.view, frozen[key])
            except Exception as error:
                log(ERROR, "a context could not be extended", error)
            else:
                self._contexts.give_back(exchange, plan.context)

    def _finish(self, plan: _Plan) -> dict[str, Draft]:
        context, exchange, judging = plan.context, plan.exchange, self._judging
        if context is None:
            return {}
        judged = plan.to_judge
        scores: dict[str, dict[int, float]] = {survey.draft.key: {} for survey in judged}
        verdicts = exchange.verdicts or Verdicts()
        for (index, span), score in verdicts.scores.items():
            scores[judged[index].draft.key][span] = score
        for survey in judged:
            survey.draft.judge = judging.judge.name if judging else None
            survey.draft.note = survey.draft.note if scores[survey.draft.key] else "the judge gave no verdict"
            numbers = survey.view.numbers
            exchange.judged_spans.append([(survey.draft.key, numbers[a], numbers[b - 1]) for a, b in survey.spans])
        drafts: dict[str, Draft] = {}
        tolerance = judging.tolerance if judging else None
        for key, result in plan.results:
            if key in plan.surveys and key not in drafts:
                drafts[key] = self._planner.finish(context, plan.surveys[key], scores.get(key, {}), tolerance)
                render(drafts[key].freeze(None).edits, result.parts)  # A committed decision has to render for ever.
            elif key in exchange.decisions:
                add_decided(context, exchange, key, result)
        return drafts

    def _remember(self, decisions: dict[str, Decision]) -> dict[str, Decision]:
        for key, decision in decisions.items():
            edits = (*decision.edits, *decision.shadow)
            self._remembered.put(key, decision, 500 + sum(300 + len(edit.text) for edit in edits))
        return decisions
