"""Keeps each active conversation's `Context`, so that a request adds only its own turn to it."""

from dataclasses import dataclass, field
from logging import ERROR

from policies.context import Context
from policies.conversation import Call, Result, Text
from policies.decision import Decision
from policies.epoch import cleared_key
from proxy.base.caches import InUse
from proxy.base.logs import log
from proxy.epochs.regime import InForce
from proxy.reading.reader import Request

_IDLE_BYTES, _CAP_BYTES = 6_000_000, 512_000_000


@dataclass(slots=True)
class Progress:
    """A context that has taken in the first `count` items of a history."""

    context: Context = field(default_factory=Context)
    count: int = 0
    heard: set[str] = field(default_factory=set)
    """The chains of later items whose text the context has too. Clients rewrite them, so `count` leaves them out."""


def add_decided(context: Context, in_force: InForce, key: str, result: Result) -> None:
    regime, decisions = in_force.regime, in_force.decisions
    decision = Decision(key, marker_id=decisions[key].marker_id) if key in regime.originals else decisions[key]
    context.add_result(result, decision, decisions[cleared_key(key)] if key in regime.cleared else None)


class Contexts:
    def __init__(self) -> None:
        self._recent: InUse[tuple[str, str], Progress] = InUse(_IDLE_BYTES, _CAP_BYTES)

    def clear(self) -> None:
        self._recent.clear()

    def release_idle(self) -> None:
        self._recent.release_idle()

    def take(self, request: Request, in_force: InForce, stop: int) -> tuple[Context, list[tuple[str, Result]]]:
        """The context of a request's results from item `stop` on, and those results with their keys.

        The context holds all text and calls, and the results before `stop`. It is the caller's alone until `give_back`.
        """
        ends = (item.chain for item in reversed(request.items[:stop]) if item.slots)
        found = (self._recent.take((chain, in_force.regime.id)) for chain in ends)
        progress = next((one for one in found if one), None) or Progress()
        context, pending = progress.context, []
        for index in range(progress.count, len(request.items)):
            item = request.items[index]
            keys = iter(item.slots)
            for event in request.parse(index).events:
                try:
                    if isinstance(event, Result) and index >= stop:
                        pending.append((next(keys).key, event))
                    elif isinstance(event, Result):
                        add_decided(context, in_force, next(keys).key, event)
                    elif isinstance(event, Call):
                        context.add_call(event)
                    elif isinstance(event, Text) and item.chain not in progress.heard:
                        context.add_text(event)
                except Exception as error:  # One unreadable event must not end recall for the whole conversation.
                    log(ERROR, "passed over part of a conversation", error)
        return context, pending

    def give_back(self, request: Request, in_force: InForce, context: Context) -> None:
        """`context` now holds all of the request's results."""
        items = request.items
        count = next(index + 1 for index in range(len(items) - 1, -1, -1) if items[index].slots)
        progress = Progress(context, count, {item.chain for item in items[count:]})
        self._recent.put((items[count - 1].chain, in_force.regime.id), progress, context.weight)
