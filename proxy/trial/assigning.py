"""The stage that gives a placed request its conversation's arm, if the conversation is in a trial."""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from policies.conversation import Text
from policies.speakers import human_text, is_summary
from proxy.dialects.base import Json, member, string
from proxy.reading.history import after_last_assistant
from proxy.reading.placing import Placed
from proxy.reading.reader import Request
from proxy.settings import Settings
from proxy.store import Store
from proxy.store.rows import RequestRow
from proxy.store.trials import Arm, Enrolment

HANDS_OFF = ("off", "shadow")
"""The user's policies that no arm overrides: they ask Limpet to make no cuts."""


@dataclass(frozen=True, slots=True)
class Assigned:
    placed: Placed
    """With the arm's settings."""
    context_edit: Json | None = None


class Assigner:
    def __init__(self, store: Store, restrain: Callable[[RequestRow, Settings], Settings]) -> None:
        """`restrain` keeps an arm's settings within what the request's repository allows."""
        self._restrain = restrain
        self._store = store
        self._arms: dict[int, dict[str, Arm]] = {}
        self._chance = random.SystemRandom()

    def assign(self, placed: Placed) -> Assigned:
        """Whatever it chooses is committed before it returns."""
        row, lineage, settings = placed.row, placed.lineage, placed.settings
        enrolment = self._enrolment(placed) if row.conversation else None
        if enrolment is None or (arm := self._arm(enrolment)) is None:
            return Assigned(placed)
        row.enrolment, row.human_turn = str(enrolment), int(_is_human_turn(placed))
        row.side_call = "compaction" if _ends_in_trigger(placed.request) else placed.request.side_call
        if settings.policy not in HANDS_OFF:
            settings = self._restrain(row, settings.model_copy(update=arm.settings))
            row.policy = settings.policy
        if lineage.parent and settings.policy == "epoch":
            lineage = replace(lineage, last_served=self._store.ledger.last_served(row.conversation))
        # The edit stays whatever the user's policy becomes: without it, the provider would bring cleared results back.
        return Assigned(
            replace(placed, lineage=lineage, settings=settings), arm.context_edit if _suits(arm, placed) else None
        )

    def _enrolment(self, placed: Placed) -> Enrolment | None:
        """A fork is known by its history, and a subagent by its session."""
        row, parent, trials = placed.row, placed.lineage.parent, self._store.trials
        session = _main_session(row)
        if parent and parent.enrolment:
            inherited = Enrolment.parse(parent.enrolment)
            if row.session and session != _main_session(parent):  # The fork's own subagents will look for it.
                trials.enrol(session, inherited, row.conversation or "")
            return inherited
        if known := trials.enrolment_of(session):
            return known
        if parent or not (trial := trials.running()) or not self._may_enrol(placed):
            return None
        among = tuple(arm.name for arm in trial.arms if _suits(arm, placed))
        if len(among) < 2:
            return None
        drawn = Enrolment(trial.number, self._chance.choice(among), os.urandom(8).hex(), among)
        return trials.enrol(session, drawn, row.conversation or "")

    def _may_enrol(self, placed: Placed) -> bool:
        """Only a conversation's first request may be enrolled, and only where the user allows cuts."""
        request, row = placed.request, placed.row
        has_begun = after_last_assistant(request.items) or request.held.is_partial or request.items[-1].sealed_summary
        if has_begun or placed.settings.policy in HANDS_OFF or not _is_human_turn(placed):
            return False
        return not self._store.ledger.is_paused(row.conversation, row.project)

    def _arm(self, enrolment: Enrolment) -> Arm | None:
        if enrolment.trial not in self._arms and (trial := self._store.trials.find(enrolment.trial)):
            self._arms[trial.number] = {arm.name: arm for arm in trial.arms}
        return self._arms.get(enrolment.trial, {}).get(enrolment.arm)


def _suits(arm: Arm, placed: Placed) -> bool:
    takes_edit = not arm.context_edit or placed.incoming.endpoint.platform.context_edits
    return takes_edit and arm.dialect in (None, placed.row.dialect)


def _ends_in_trigger(request: Request) -> bool:
    """With OpenAI's own provider, Codex asks for a compaction by an item and not in words."""
    last = None if request.items[-1].slots else request.parse(len(request.items) - 1).canonical
    return string(member(last, "type")) == "compaction_trigger"


def _main_session(row: RequestRow) -> str:
    """A subagent's is its parent's. Where a client names no session, the conversation stands for one."""
    return (row.session or row.conversation or "").partition("/")[0]


def _is_human_turn(placed: Placed) -> bool:
    """Whether this is the first request to carry the human's latest message. A subagent's brief is not one."""
    request, row, lineage = placed.request, placed.row, placed.lineage
    if row.kind != "generate" or request.side_call or "/" in (row.session or ""):
        return False
    items = request.items
    start = max(after_last_assistant(items), lineage.shared if lineage.parent else 0)
    if items[-1].human_turns == (items[start - 1].human_turns if start else 0):
        return False
    for index in reversed(range(start, len(items))):  # Codex repeats old messages before the summary of a compaction.
        parsed = request.parse(index)
        texts = [event for event in parsed.events if isinstance(event, Text)]
        if any(map(human_text, texts)):
            return True
        if parsed.sealed_summary or any(is_summary(one.text) for one in texts):
            break
    return False
