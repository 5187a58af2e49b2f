"""Plans and runs the user's own tasks."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.ab.arms import ARMS, BASELINE, arm_of
from bench.ab.own.attempt import InstalledClient, run_own_trial
from bench.ab.own.copies import snapshot
from bench.ab.own.limits import Limits
from bench.ab.own.tasks import OwnTask
from bench.ab.plan import Plan, Trial, make_plan
from bench.ab.result import TrialResult
from bench.ab.run import check_arms, run_schedule
from bench.runs import Run, freeze, start_run
from bench.runs.live import stays_with_providers
from proxy.base.private import private_folder
from proxy.errors import LimpetError
from proxy.settings import Settings

CLIENTS_CHOICE = "the client's own model"
_USUAL_ARMS = (BASELINE, "sticky")


def plan_own(
    settings: Settings, tasks: dict[str, OwnTask], *, arms: Sequence[str], model: str | None, **options: Any
) -> Plan:
    """`options` are those of `make_plan`."""
    plan = make_plan(settings, live=True, arms=arms or _USUAL_ARMS, model=model or CLIENTS_CHOICE, **options)
    plan = plan.model_copy(update={"tasks": tasks, "workloads": list(tasks)})
    if unfit := [label for label in plan.labels if not plan.can_run(arm_of(label))]:
        fit = ", ".join(name for name, arm in ARMS.items() if plan.can_run(arm))
        raise LimpetError(
            f"--arm {arm_of(unfit[0]).name} sets a transport, which your own client chooses. Choose from {fit}."
        )
    return plan


def run_own_plan(
    plan: Plan,
    out: Path,
    client: InstalledClient,
    *,
    max_cost_usd: float | None,
    max_tokens: int | None,
    require_clean: bool = False,
    on_trial: Callable[[Trial, TrialResult], object] = lambda trial, result: None,
) -> Run:
    """Whatever can be refused is refused before `out` is touched."""
    repos = {task.repo for task in plan.tasks.values()}
    if holder := next((repo for repo in repos if out.resolve().is_relative_to(repo)), None):
        raise LimpetError(f"{out} lies in {holder}, which is never written to. Give --out a folder outside it.")
    check_arms(plan, is_live=True)
    routes = [client.route(repo).settings for repo in repos]
    manifest = freeze(
        "ab",
        "live" if all(map(stays_with_providers, routes)) else "rehearsal",
        seed=plan.seed,
        settings=plan.model_dump(mode="json", exclude={"seed"}),
        model=", ".join(plan.models.values()),
        versions={plan.driver: client.version()},
        require_clean=require_clean,
    )
    with start_run(out, manifest) as run:
        sources = {repo: _snapshot_of(repo, run) for repo in repos}
        prices = plan.tuning["prices"]
        limits = Limits(run.folder, max_tokens, run.budget(max_cost_usd, prices) if max_cost_usd else None, prices)
        limits.charge_unsettled()

        def attempt(trial: Trial, folder: Path) -> TrialResult:
            return run_own_trial(plan, trial, folder, sources[plan.tasks[trial.workload].repo], client, limits)

        run_schedule(run, plan, attempt, limits, on_trial)
    return run


def _snapshot_of(repo: Path, run: Run) -> Path:
    """Taken once, so that the user may go on working, and a resumed run starts from the same files."""
    target = private_folder(run.folder / "workspace") / hashlib.sha256(os.fsencode(repo)).hexdigest()[:8]
    if not target.exists():
        snapshot(repo, target)
    return target
