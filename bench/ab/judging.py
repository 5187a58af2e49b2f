"""Holds a remote judge to a live run's budget."""

import importlib

from bench.ab.meter import Meter
from bench.runs import Budget, BudgetStop
from judge.protocol import Batch, Judge, Verdicts
from proxy.costs.usage import Usage
from proxy.settings import Settings

_MOST_OUTPUT = 100_000
_INPUT_FOR_EACH_BYTE = 4
"""A round's states fit `judge_budget_bytes`. Its questions and the halves of a state that was too long come on top."""


def remote_judge_model(settings: Settings) -> str:
    default: str = importlib.import_module(f"judge.{settings.judge}").Service.default_model
    return settings.judge_model or default


class BudgetedJudge:
    def __init__(self, judge: Judge, settings: Settings, budget: Budget, meter: Meter) -> None:
        self.name, self.tolerance, self.start, self.close = judge.name, judge.tolerance, judge.start, judge.close
        self._judge, self._budget, self._meter = judge, budget, meter
        self._bounds = remote_judge_model(settings), _INPUT_FOR_EACH_BYTE * settings.judge_budget_bytes, _MOST_OUTPUT

    async def score(self, batch: Batch) -> Verdicts:
        try:
            reservation = self._budget.reserve(*self._bounds, "judge")
        except BudgetStop as stop:
            self._meter.halt = stop
            return Verdicts(failure="over budget")
        usage = None
        try:
            verdicts = await self._judge.score(batch)
            usage = Usage(verdicts.input_tokens, 0, 0, 0, verdicts.output_tokens)
            return verdicts
        finally:
            self._budget.settle(reservation, usage)
