"""The lab controls as arms."""

from typing import Any

from bench.ab.arm import Arm, Setup
from bench.ab.controls import HeadTailPlanner, SnapshotPipeline
from bench.ab.pipelines import BenchPipeline
from proxy.settings import Settings


def _truncating(settings: Settings, *parts: Any, **named: Any) -> BenchPipeline:
    return BenchPipeline(settings, *parts, **named, planner=HeadTailPlanner(settings.rules))


HEAD_TAIL = Arm(
    "head-tail",
    "Lab control: keeps both ends of each result, with no recall and no self-correction.",
    "sticky",
    pipeline=_truncating,
)
SNAPSHOT = Arm(
    "snapshot",
    "Lab control: judges the whole history afresh on each request, with no self-correction.",
    "sticky",
    has_judge=True,
    by_default="never",
    setup=lambda plan, trial: Setup(prefix_mismatch="drop_block" if plan.drop_reasoning else None),
    pipeline=SnapshotPipeline,
    changes_history=True,
)
