"""`limpet bench handoff`."""

from typing import Annotated

import typer

from limpet import bench_options as shared
from limpet.evaluation_cli import options_from, progress
from limpet.options import AsJson, Config


def command(
    adapter: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:CLASS", help="Another system to run beside Limpet and the control; repeat it."),
    ] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="CB-0N", help="Run only this one; repeat it. Default: all eight.")
    ] = None,
    runs: Annotated[int, typer.Option(min=5, help="How often the model answers from each handoff.")] = 5,
    out: shared.Out = None,
    seed: shared.Seed = 0,
    model: shared.Model = None,
    require_clean: shared.RequireClean = False,
    live: shared.Live = False,
    max_cost_usd: shared.MaxCostUsd = None,
    validate: shared.Validate = False,
    upstream: shared.Upstream = None,
    key_env: shared.KeyEnv = None,
    charge_unsettled: shared.ChargeUnsettled = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Run the ContinuityBench v0.1 scenarios on Limpet's own fixture."""
    options = options_from(locals())
    from bench.evaluation.handoff.run import evaluate

    evaluate(adapter or (), scenario or (), runs, options, progress)
