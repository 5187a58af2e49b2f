"""The stages as they were released, when each took an `Exchange` and changed it."""

from policies.context import Context
from policies.conversation import Result
from policies.decision import Decision
from policies.planner import Planner
from proxy.deciding import contexts, decider
from proxy.deciding.contexts import Progress as Progress
from proxy.deciding.judging import Judging
from proxy.deciding.plan import PLANNING_ERROR as PLANNING_ERROR
from proxy.dialects.base import Parsed
from proxy.epochs import moves, second_try
from proxy.epochs.moves import FullResendNeeded as FullResendNeeded
from proxy.exchange import Exchange, SecondTry
from proxy.passage import Passage, State
from proxy.pipeline import Pipeline, take_decided
from proxy.recording import recorder, tally
from proxy.settings import Settings
from proxy.store import Store


class Decider:
    def __init__(self, settings: Settings, store: Store, judging: Judging | None, planner: Planner) -> None:
        self._settings, self._decider = settings, decider.Decider(store, judging, planner)

    def notice_generation(self, generation: int) -> None:
        self._decider.remembered.notice_generation(generation)

    def frozen(self, keys: list[str]) -> dict[str, Decision]:
        return self._decider.remembered.frozen(keys)

    async def decide(self, exchange: Exchange) -> None:
        take_decided(exchange, await self._decider.decide(exchange.placed(self._settings), exchange.in_force))

    async def close(self) -> None:
        await self._decider.close(self._settings.judge_deadline_seconds + 1)


class Epochs:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store

    def move_if_due(self, exchange: Exchange) -> bool:
        return moves.move_if_due(exchange.placed(self._settings), exchange.in_force, self._store)

    def check_reply(self, exchange: Exchange) -> None:
        recorder.learn_from(exchange.placed(self._settings), exchange.in_force, exchange.reply, self._store)


class Contexts:
    def __init__(self) -> None:
        self._contexts = contexts.Contexts()

    def clear(self) -> None:
        self._contexts.clear()

    def take(self, exchange: Exchange, stop: int) -> tuple[Context, list[tuple[str, Result]]]:
        return self._contexts.take(exchange.request, exchange.in_force, stop)

    def give_back(self, exchange: Exchange, context: Context) -> None:
        self._contexts.give_back(exchange.request, exchange.in_force, context)


def add_decided(context: Context, exchange: Exchange, key: str, result: Result) -> None:
    contexts.add_decided(context, exchange.in_force, key, result)


def plan_second_try(exchange: Exchange) -> SecondTry | None:
    return second_try.plan_second_try(exchange.request, exchange.row, exchange.in_force, exchange.reply)


def tally_request(exchange: Exchange) -> None:
    placed = exchange.placed(Settings())
    tally.tally_request(placed, exchange.in_force, exchange.decided_here, exchange.body, exchange.forwarded)


def tally_reply(exchange: Exchange, output: list[Parsed]) -> None:
    tally.tally_reply(exchange.placed(Settings()), exchange.reply, output)


async def wrap_up(pipeline: Pipeline, exchange: Exchange) -> None:
    if exchange.finishing is None:
        passage = Passage(pipeline, exchange)
        passage.state = State.RELAYING
        await passage.end()
