"""The arms that move a clearing boundary."""

from typing import TYPE_CHECKING

from bench.ab.arm import Arm, Setup

if TYPE_CHECKING:
    from bench.ab.plan import Plan, Trial

_FREQUENT_MOVES = {"epoch_keep_results": 4, "epoch_clear_tokens": 12_000, "protect_tools": ("Write", "Edit")}
"""With protected tools on both sides of the boundary."""


def _like_native(plan: "Plan", trial: "Trial") -> Setup:
    given = plan.thresholds
    clear_tokens = plan.native_trigger(trial.workload) if given.epoch_clear_tokens is None else given.epoch_clear_tokens
    keep = given.epoch_keep_results or max(1, given.native_keep)
    return Setup({"epoch_keep_results": keep, "epoch_clear_tokens": clear_tokens or None})


OVER_HTTP = Arm(
    "epoch",
    "Sticky and a clearing boundary, by default at native's trigger and keep.",
    "epoch",
    has_judge=True,
    may_be_promoted=True,
    setup=_like_native,
)
OVER_WEBSOCKET = Arm(
    "epoch-websocket",
    "Epoch on a WebSocket, where each move takes a full resend.",
    "epoch",
    has_judge=True,
    provider="openai",
    transport="websocket",
    setup=_like_native,
)
CLEARING_PROBE = Arm(
    "clearing-probe",
    "Checks that the provider clears results as epoch expects.",
    "epoch",
    provider="anthropic",
    by_default="never",
    setup=lambda plan, trial: Setup(_FREQUENT_MOVES, prefix_mismatch="error"),
)
