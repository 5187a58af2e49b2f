"""Notes in each new result's draft what it fetches, so that the note is frozen with it and follows it into forks."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice

from judge.turn import Turn
from policies.context import Context
from policies.conversation import Result
from policies.decision import Decision
from policies.fetches import RESULTS_IN_REACH, Recent, Source, find_fetches
from proxy.reading.history import Item, after_last_assistant
from proxy.store.decisions import Decisions


def note_fetches(turn: Turn, items: list[Item], applied: Mapping[str, Decision], decisions: Decisions) -> None:
    """Call once the turn's drafts are settled."""

    @cache
    def find(marker_id: str) -> Source | None:
        frozen = decisions.by_marker(marker_id)
        return frozen and Source(frozen.decision, frozen.omitted)

    is_editing = any(survey.action.changes for survey in turn.surveys.values())
    recent = [] if is_editing else list(_recent_cuts(turn.context, items, applied))
    for survey in turn.surveys.values():
        survey.draft.fetches = find_fetches(survey, turn.context, recent, find)


def _recent_cuts(context: Context, items: list[Item], applied: Mapping[str, Decision]) -> Iterator[Recent]:
    """Newest first. After an edit or a human's message, the agent has other reasons to run a command again."""
    answered = reversed(items[: after_last_assistant(items)])
    slots = ((item, slot) for item in answered for slot in reversed(item.slots))
    for item, slot in islice(slots, RESULTS_IN_REACH):
        action, decision = context.action_of(Result(slot.call_id, ())), applied.get(slot.key)
        if item.human_turns < items[-1].human_turns or (action and action.changes):
            return
        if action and decision and decision.marker_id:
            yield Recent(decision.marker_id, action)
