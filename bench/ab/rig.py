"""Sets up one trial's proxy as its arm requires, and runs it in a thread."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.ab.arms import COMPACTION, HEAD_TAIL, NATIVE, PROBE, SNAPSHOT, arm_of
from bench.ab.controls import HeadTailPlanner, SnapshotPipeline
from bench.ab.judging import BudgetedJudge
from bench.ab.meter import Meter
from bench.ab.pipelines import COMPACT, Asks, BenchPipeline
from bench.ab.plan import Plan, Trial
from bench.runs import Budget
from judge.factory import REMOTE
from judge.protocol import Judge
from proxy.dialects.base import Json
from proxy.epochs.clearing import CLEAR_TOOL_USES
from proxy.exchange import Observer
from proxy.pipeline import Pipeline
from proxy.server import serve
from proxy.settings import Settings
from proxy.store import Store

LEAST_COMPACTION_TRIGGER = 50_000
_PROBE = {"epoch_keep_results": 4, "epoch_clear_tokens": 12_000, "protect_tools": ("Write", "Edit")}
"""Frequent moves, with protected tools on both sides of the boundary."""


def proxy_settings(plan: Plan, trial: Trial, folder: Path, upstream: str, *, is_simulated: bool) -> Settings:
    arm, given = arm_of(trial.arm), plan.thresholds
    judge = trial.arm.partition(":")[2] or "none"
    clear_tokens = plan.native_trigger(trial.workload) if given.epoch_clear_tokens is None else given.epoch_clear_tokens
    chosen: dict[str, Any] = {
        "port": 0,
        "upstream": upstream,
        "state_dir": folder / "state",
        "record": folder / "record",
        "archive": False,
        "shutdown_grace_seconds": 2,
        "policy": arm.policy,
        "judge": judge,
        "gate_tokens": plan.threshold(trial.workload) if given.gate_tokens is None else given.gate_tokens,
    }
    if arm.name == PROBE:
        chosen |= _PROBE
    elif arm.policy == "epoch":
        keep = given.epoch_keep_results or max(1, given.native_keep)
        chosen |= {"epoch_keep_results": keep, "epoch_clear_tokens": clear_tokens or None}
    if is_simulated:  # The long deadline keeps a busy machine from changing the results.
        base_url = upstream + "/v1" * (judge == "openai")
        chosen |= {"judge_base_url": base_url, "judge_key_env": None, "judge_model": None, "judge_deadline_seconds": 60}
    return Settings.model_validate(plan.tuning | chosen)


def asks_of(plan: Plan, trial: Trial) -> Asks:
    name = arm_of(trial.arm).name
    mismatch = "drop_block" if name == SNAPSHOT and plan.drop_reasoning else plan.prefix_mismatch
    mismatch = "error" if name == PROBE else mismatch
    return Asks(_context_edit(plan, trial), mismatch if trial.provider == "anthropic" else None)


def _context_edit(plan: Plan, trial: Trial) -> Json | None:
    given = plan.thresholds
    if trial.arm == NATIVE:
        edit = {
            "type": CLEAR_TOOL_USES,
            "trigger": _tokens(plan.native_trigger(trial.workload)),
            "keep": {"type": "tool_uses", "value": given.native_keep},
        }
        return edit | ({"clear_at_least": _tokens(given.native_clear_at_least)} if given.native_clear_at_least else {})
    if trial.arm != COMPACTION:
        return None
    trigger = given.compaction_trigger or max(LEAST_COMPACTION_TRIGGER, plan.threshold(trial.workload))
    if trial.provider == "anthropic":
        return {"type": COMPACT, "trigger": _tokens(trigger)}
    return {"type": "compaction", "compact_threshold": trigger}


def _tokens(count: int) -> Json:
    return {"type": "input_tokens", "value": count}


def pipeline_maker(
    trial: Trial, asks: Asks, meter: Meter, budget: Budget | None, clock: Callable[[], float]
) -> Callable[..., Pipeline]:
    name = arm_of(trial.arm).name

    def make(settings: Settings, store: Store, judge: Judge | None, *, observers: Sequence[Observer]) -> Pipeline:
        if judge and budget and judge.name in REMOTE:
            judge = BudgetedJudge(judge, settings, budget, meter)
        kind = SnapshotPipeline if name == SNAPSHOT else BenchPipeline
        planner = HeadTailPlanner(settings.rules) if name == HEAD_TAIL else None
        return kind(settings, store, judge, observers=observers, meter=meter, asks=asks, clock=clock, planner=planner)

    return make


@contextmanager
def running_proxy(settings: Settings, make_pipeline: Callable[..., Pipeline]) -> Iterator[str]:
    """Yields its origin."""
    ready: Future[tuple[int, asyncio.AbstractEventLoop]] = Future()
    stop = asyncio.Event()

    async def run() -> None:
        try:
            loop = asyncio.get_running_loop()
            await serve(settings, lambda port: ready.set_result((port, loop)), stop, make_pipeline)
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(run(),), name="proxy", daemon=True)
    thread.start()
    port, loop = ready.result()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """The proxy's warnings belong to their trial, not on the terminal."""
    logger, handler = logging.getLogger("limpet"), logging.FileHandler(path, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s %(values)s", defaults={"values": ""}))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()
