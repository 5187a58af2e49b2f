"""Plans the results of a request's last turn: rules first, and then, with the judge's scores, a draft for each."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from logging import ERROR

from judge.protocol import Batch, Verdicts
from policies.context import Context
from policies.conversation import Result
from policies.decision import Decision, Omitted, render
from policies.draft import Draft
from policies.epoch import index_note
from policies.planner import Circumstances, Planner, Survey
from proxy.base.logs import log
from proxy.deciding.contexts import Contexts, add_decided
from proxy.deciding.judging import Judging
from proxy.epochs.marks import move_in
from proxy.epochs.regime import InForce
from proxy.reading.credentials import credentials_in, shows_credential
from proxy.reading.history import after_last_assistant
from proxy.reading.placing import Placed
from proxy.store import Store, StoreError
from proxy.store.decisions import Frozen

PLANNING_ERROR = "planning error"


class Plan:
    """Call `survey`, have any `batch` judged, take the `drafts`, and report them as `committed`.

    An error while planning keeps the new results whole. Only a failing store stops the request.
    """

    def __init__(
        self,
        placed: Placed,
        in_force: InForce,
        planner: Planner,
        judging: Judging | None,
        contexts: Contexts,
        store: Store,
    ) -> None:
        self._placed = placed
        self._in_force = in_force
        self._planner = planner
        self._judging = judging
        self._contexts = contexts
        self._store = store
        self._answered = after_last_assistant(placed.request.items)
        keys = (slot.key for item in placed.request.items[self._answered :] for slot in item.slots)
        self._why_kept = {key: PLANNING_ERROR for key in keys if key not in in_force.decisions}
        """For each new result, why it is kept if it gets no draft."""
        self._context: Context | None = None
        self._results: list[tuple[str, Result]] = []
        """The last turn's results in order, decided or not."""
        self._surveys: dict[str, Survey] = {}

    def survey(self) -> None:
        try:
            if self._why_kept:
                self._survey()
        except StoreError:
            raise
        except Exception as error:
            self._give_up(error)

    @property
    def batch(self) -> Batch | None:
        """What the judge is to score, if anything."""
        if self._context is None or not self._to_judge:
            return None
        secrets = credentials_in(self._placed.incoming.headers)
        return Batch(self._context, self._to_judge, self._placed.row.context_tokens, secrets)

    @property
    def judged_spans(self) -> list[list[tuple[str, int, int]]]:
        """The (key, first line, last line) of each span in the batch, by survey."""
        return [
            [(one.draft.key, one.view.numbers[start], one.view.numbers[stop - 1]) for start, stop in one.spans]
            for one in self._to_judge
        ]

    def drafts(self, verdicts: Verdicts | None) -> list[tuple[Draft, str]]:
        """A draft for each new result, with its label."""
        drafts: dict[str, Draft] = {}
        try:
            drafts = self._finish(self._context, verdicts or Verdicts()) if self._context else {}
        except Exception as error:
            self._give_up(error)
        return [
            (drafts[key], self._surveys[key].action.label) if key in drafts else (self._planner.keep(key, why), "")
            for key, why in self._why_kept.items()
        ]

    def committed(self, frozen: Mapping[str, Decision]) -> None:
        """The drafts were frozen as they are, so the context can serve the conversation's next request."""
        if self._context is None:
            return
        try:
            for key, survey in self._surveys.items():
                self._context.add_decision(survey.action, survey.view, frozen[key])
        except Exception as error:
            log(ERROR, "a context could not be extended", error)
        else:
            self._contexts.give_back(self._placed.request, self._in_force, self._context)

    @property
    def _to_judge(self) -> list[Survey]:
        return [survey for survey in self._surveys.values() if survey.spans]

    def _give_up(self, error: Exception) -> None:
        log(ERROR, "planning failed, so the new results are kept", error)
        self._context, self._surveys = None, {}

    def _survey(self) -> None:
        context, self._results = self._contexts.take(self._placed.request, self._in_force, self._answered)
        given = self._circumstances(context)
        for key, result in self._results:
            if key in self._why_kept and (action := context.action_of(result)):
                is_secret = shows_credential(result, self._placed.incoming.headers)  # What is omitted is stored.
                allowed = replace(given, hold="holds a credential") if is_secret else given
                self._surveys[key] = self._planner.survey(context, key, result, action, allowed)
            elif key in self._why_kept:
                self._why_kept[key] = "its call is unknown"
        self._context = context
        self._add_index(context)

    def _circumstances(self, context: Context) -> Circumstances:
        request, row, judging = self._placed.request, self._placed.row, self._judging
        hold = "earlier context unknown" if request.held.is_partial else ""
        if self._store.ledger.is_paused(row.conversation, row.project):
            hold = "paused"
        is_past_gate = row.context_tokens >= self._placed.settings.gate_tokens
        may_judge = judging is not None and not judging.is_resting and is_past_gate
        return Circumstances(partial(self._look_up, context), may_judge, request.tools.has_shell, hold)

    def _look_up(self, context: Context, marker_id: str) -> Omitted | None:
        frozen = self._store.decisions.by_marker(marker_id)
        return frozen.omitted if frozen and (marker_id in context.marker_ids or self._is_out_of_sight(frozen)) else None

    def _is_out_of_sight(self, frozen: Frozen) -> bool:
        """Whether a marker lies in history that the provider holds or has summarised in ciphertext."""
        request, carried = self._placed.request, self._store.ledger.carried
        summary = request.items[-1].sealed_summary
        if summary and summary in carried(frozen.conversation or ""):
            return True
        is_hidden = request.held.is_partial or summary is not None
        return is_hidden and frozen.decision.key in carried(self._placed.row.conversation or "")

    def _add_index(self, context: Context) -> None:
        """A move often comes with a human's message, so its index waits for the next new result."""
        survey = next((one for one in reversed(self._surveys.values()) if one.result.parts), None)
        moves = self._in_force.regime.moves
        if survey and moves and moves[-1].anchor not in context.indexed_moves:
            # Earlier moves are listed again, since this one may have cleared their index.
            entries = [entry for move in moves for entry in move_in(move)["index"]]
            survey.draft.additions += index_note(survey.result, moves[-1].anchor, entries) if entries else []

    def _finish(self, context: Context, verdicts: Verdicts) -> dict[str, Draft]:
        judged, judging = self._to_judge, self._judging
        scores: dict[str, dict[int, float]] = {survey.draft.key: {} for survey in judged}
        for (index, span), score in verdicts.scores.items():
            scores[judged[index].draft.key][span] = score
        for survey in judged:
            survey.draft.judge = judging.judge.name if judging else None
            survey.draft.note = survey.draft.note if scores[survey.draft.key] else "the judge gave no verdict"
        drafts: dict[str, Draft] = {}
        tolerance = judging.judge.tolerance(self._placed.settings.level) if judging else None
        for key, result in self._results:
            if key in self._surveys and key not in drafts:
                drafts[key] = self._planner.finish(context, self._surveys[key], scores.get(key, {}), tolerance)
                render(drafts[key].freeze(None).edits, result.parts)  # A committed decision has to render for ever.
            elif key in self._in_force.decisions:
                add_decided(context, self._in_force, key, result)
        return drafts
