"""Sets up one trial's proxy as its arm requires, and runs it in a thread."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.ab.arms import arm_of
from bench.ab.judging import BudgetedJudge
from bench.ab.meter import Meter
from bench.ab.pipelines import Asks, BenchPipeline
from bench.ab.plan import Plan, Trial
from bench.proxies import running_proxy as running_proxy
from bench.runs import Budget
from judge.factory import REMOTE
from judge.protocol import Judge
from proxy.exchange import Observer
from proxy.pipeline import Pipeline
from proxy.settings import Settings
from proxy.store import Store


def proxy_settings(plan: Plan, trial: Trial, folder: Path, upstream: str, *, is_simulated: bool) -> Settings:
    arm, given = arm_of(trial.arm), plan.thresholds
    judge = trial.arm.partition(":")[2] or "none"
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
        **arm.setup(plan, trial).settings,
    }
    if is_simulated:  # The long deadline keeps a busy machine from changing the results.
        base_url = upstream + "/v1" * (judge == "openai")
        chosen |= {"judge_base_url": base_url, "judge_key_env": None, "judge_model": None, "judge_deadline_seconds": 60}
    return Settings.model_validate(plan.tuning | chosen)


def asks_of(plan: Plan, trial: Trial) -> Asks:
    setup = arm_of(trial.arm).setup(plan, trial)
    mismatch = setup.prefix_mismatch or plan.prefix_mismatch
    return Asks(setup.context_edit, mismatch if trial.provider == "anthropic" else None)


def pipeline_maker(
    trial: Trial, asks: Asks, meter: Meter, budget: Budget | None, clock: Callable[[], float]
) -> Callable[..., Pipeline]:
    pipeline = arm_of(trial.arm).pipeline or BenchPipeline

    def make(settings: Settings, store: Store, judge: Judge | None, *, observers: Sequence[Observer]) -> Pipeline:
        if judge and budget and judge.name in REMOTE:
            judge = BudgetedJudge(judge, settings, budget, meter)
        return pipeline(settings, store, judge, observers=observers, meter=meter, asks=asks, clock=clock)

    return make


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
