"""`limpet bench ab`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limpet import bench_options as shared
from limpet.options import AsJson, Config
from limpet.terminal import print_json
from proxy.base.terminal import one_line
from proxy.errors import LimpetError

if TYPE_CHECKING:
    from bench.ab.plan import Plan
    from bench.ab.run import Spending
    from bench.runs import Run

MATRIX = "The matrix (repeat an option, or give a list with commas, or `all`)"
TUNING = "Settings (sizes, in tokens, default to the workload's threshold)"
Mismatch = StrEnum("Mismatch", ["error", "drop_block"])


def _names(about: str) -> Any:
    return typer.Option(metavar="NAME", help=about, rich_help_panel=MATRIX)


def _amount(least: int, about: str) -> Any:
    return typer.Option(metavar="N", min=least, help=about, rich_help_panel=TUNING)


_ARMS = (
    "Such as baseline, sticky, epoch or native; a wrong name lists them all. Default: most of them; with --live, "
    "sticky and what the gate compares it with."
)
_WORKLOADS = (
    "serial-reads, read-write, root-cause, rewrite and recall-edit are the default. Also buried-evidence, "
    "near-identical, edit-anchor, late-evidence, reconnect, changed-tools, coding."
)
_JUDGES = "local, jev, anthropic, openai, none. Default: local, and jev in the simulator."


def command(
    out: shared.Out = None,
    driver: Annotated[str, typer.Option(metavar="NAME", help="The agent: builtin, claude or codex.")] = "builtin",
    model: shared.Model = None,
    trials: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Tasks for each workload and arm.")] = 1,
    seed: shared.Seed = 0,
    config: Config = None,
    require_clean: shared.RequireClean = False,
    as_json: AsJson = False,
    arm: Annotated[list[str] | None, _names(_ARMS)] = None,
    workload: Annotated[list[str] | None, _names(_WORKLOADS)] = None,
    judge: Annotated[list[str] | None, _names(_JUDGES)] = None,
    provider: Annotated[list[str] | None, _names("anthropic, openai. Default: both; with --live, anthropic.")] = None,
    cache: Annotated[list[str] | None, _names("warm (default), or cold: it expires between turns.")] = None,
    level: Annotated[
        str | None, typer.Option(metavar="NAME", help="careful, balanced or aggressive.", rich_help_panel=TUNING)
    ] = None,
    gate_tokens: Annotated[int | None, _amount(0, "The context at which judging starts.")] = None,
    native_trigger: Annotated[int | None, _amount(1, "The context at which the provider clears.")] = None,
    native_keep: Annotated[int, _amount(0, "The tool uses that it keeps.")] = 3,
    native_clear_at_least: Annotated[int | None, _amount(1, "It clears this much or nothing. Default: unset.")] = None,
    compaction_trigger: Annotated[int | None, _amount(50_000, "The context at which the provider compacts.")] = None,
    epoch_clear_tokens: Annotated[int | None, _amount(0, "Default: --native-trigger. 0 moves only when cold.")] = None,
    epoch_keep_results: Annotated[int | None, _amount(1, "Default: --native-keep.")] = None,
    prefix_mismatch: Annotated[
        Mismatch | None, typer.Option(help="Set Claude's prefix_mismatch_behavior.", rich_help_panel=TUNING)
    ] = None,
    drop_reasoning: Annotated[
        bool,
        typer.Option("--drop-reasoning", help="Let snapshot lose reasoning rather than fail.", rich_help_panel=TUNING),
    ] = False,
    live: shared.Live = False,
    max_cost_usd: shared.MaxCostUsd = None,
    validate: shared.Validate = False,
    upstream: shared.Upstream = None,
    key_env: shared.KeyEnv = None,
    charge_unsettled: shared.ChargeUnsettled = False,
) -> None:
    """Compare Limpet with no cuts and with the provider's own features, on tasks with exact answers."""
    from bench.ab.plan import Thresholds, make_plan
    from bench.ab.run import Spending
    from bench.report import build_report, print_report, write_report
    from bench.runs.live import check_live_options
    from proxy.config import load_settings

    check_live_options(live, max_cost_usd, upstream, validate=validate)
    settings = load_settings(config, level=level, upstream=upstream)
    plan = make_plan(
        settings,
        live=live,
        driver=driver,
        providers=provider or (),
        model=model,
        workloads=workload or (),
        caches=cache or (),
        arms=arm or (),
        judges=judge or (),
        trials=trials,
        seed=seed,
        thresholds=Thresholds(
            gate_tokens=gate_tokens,
            native_trigger=native_trigger,
            native_keep=native_keep,
            native_clear_at_least=native_clear_at_least,
            compaction_trigger=compaction_trigger,
            epoch_clear_tokens=epoch_clear_tokens,
            epoch_keep_results=epoch_keep_results,
        ),
        prefix_mismatch=prefix_mismatch and prefix_mismatch.value,
        drop_reasoning=drop_reasoning,
        upstream=upstream and settings.upstream,
    )
    if validate:
        _print_validation(plan, max_cost_usd, as_json)
        return
    if out is None:
        raise LimpetError("give --out RUN_DIR, a new folder for the run.")
    spending = Spending(max_cost_usd, key_env, charge_unsettled) if live and max_cost_usd else None
    report = build_report(_run(plan, out, spending, require_clean))
    write_report(report, out)
    print_report(report, out, as_json=as_json)


def _print_validation(plan: "Plan", max_cost_usd: float | None, as_json: bool) -> None:
    from rich.console import Console

    from bench.ab.validation import validation
    from bench.report.formats import terminal

    data, blocks = validation(plan, max_cost_usd)
    print_json(data) if as_json else Console().print(terminal(blocks))


def _run(plan: "Plan", out: Path, spending: "Spending | None", require_clean: bool) -> "Run":
    from rich.console import Console
    from rich.progress import Progress

    from bench.ab.plan import Trial
    from bench.ab.result import TrialResult
    from bench.ab.run import run_plan

    console, count = Console(stderr=True, markup=False, highlight=False, emoji=False), len(plan.schedule())
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(f"{count} trials", total=count)

        def show(trial: Trial, result: TrialResult) -> None:
            progress.update(task, completed=trial.number)
            is_slow = spending is not None or plan.driver != "builtin"
            if is_slow or result.status == "invalid":
                console.print(one_line(": ".join(filter(None, (trial.id, result.status, result.reason)))))

        try:
            return run_plan(plan, out, spending, require_clean=require_clean, on_trial=show)
        except KeyboardInterrupt:
            console.print("Interrupted. Repeat the command to resume.")
            raise typer.Exit(130) from None
