"""A limit in tokens, for a subscription or a model with no price, beside any limit in dollars."""

import math
from pathlib import Path

from bench.runs import Budget, BudgetStop, Reservation
from proxy.costs.prices import PriceOverrides, rates
from proxy.costs.usage import Usage

TOKENS = "tokens.jsonl"


class Limits(Budget):
    """Its ledger is a `Budget`'s, whose amounts here are tokens of input, cached or not, and of output."""

    def __init__(self, folder: Path, max_tokens: int | None, dollars: Budget | None, prices: PriceOverrides) -> None:
        super().__init__(folder / TOKENS, max_tokens or math.inf, prices)
        self._dollars = dollars
        self._in_dollars: dict[str, Reservation] = {}

    def reserve(self, model: str | None, input_tokens: int, output_tokens: int, label: str = "") -> Reservation:
        is_priced = rates(model, self._prices) is not None
        if not is_priced and self.limit_usd == math.inf:
            raise BudgetStop(f"the price of {model!r} is unknown, so --max-cost-usd cannot hold. Add --max-tokens.")
        reservation = super().reserve(model, input_tokens, output_tokens, label)
        if self._dollars and is_priced:
            try:
                self._in_dollars[reservation.id] = self._dollars.reserve(model, input_tokens, output_tokens, label)
            except BudgetStop:
                super().release(reservation)
                raise
        return reservation

    def settle(self, reservation: Reservation, usage: Usage | None) -> float | None:
        """Real clients abandon requests, so one with no usage counts at its worst, and the run goes on."""
        if self._dollars and (in_dollars := self._in_dollars.pop(reservation.id, None)):
            self._dollars.settle(in_dollars, usage)
        tokens = super().settle(reservation, usage)
        self.charge_unsettled()
        return tokens

    def release(self, reservation: Reservation) -> None:
        if self._dollars and (in_dollars := self._in_dollars.pop(reservation.id, None)):
            self._dollars.release(in_dollars)
        super().release(reservation)

    def charge_unsettled(self) -> None:
        if self._dollars:
            self._dollars.charge_unsettled()
        super().charge_unsettled()

    def _at_worst(self, model: str | None, input_tokens: int, output_tokens: int) -> float:
        return input_tokens + output_tokens

    def _used(self, model: str, usage: Usage | None) -> float | None:
        whole = usage.summed() if usage else Usage()
        return None if whole.input is None or whole.output is None else whole.input + whole.output

    def _over_the_limit(self, spent: float, wanted: float) -> str:
        return (
            f"{spent:,.0f} tokens are used and the next request could take {wanted:,.0f}, which would pass "
            f"--max-tokens {self.limit_usd:.0f}."
        )
