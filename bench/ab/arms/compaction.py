"""The provider's own compaction."""

from typing import TYPE_CHECKING

from bench.ab.arm import Arm, Setup
from bench.ab.arms.native import tokens
from bench.ab.pipelines import COMPACT

if TYPE_CHECKING:
    from bench.ab.plan import Plan, Trial

LEAST_COMPACTION_TRIGGER = 50_000


def _setup(plan: "Plan", trial: "Trial") -> Setup:
    trigger = plan.thresholds.compaction_trigger or max(LEAST_COMPACTION_TRIGGER, plan.threshold(trial.workload))
    if trial.provider == "anthropic":
        return Setup(context_edit={"type": COMPACT, "trigger": tokens(trigger)})
    return Setup(context_edit={"type": "compaction", "compact_threshold": trigger})


ARM = Arm(
    "compaction",
    "The provider replaces the history with a summary.",
    # Claude Code drops a compaction block that it did not ask for, and the provider then rejects its thinking.
    drivers=("builtin", "codex"),
    by_default="always",
    setup=_setup,
)
