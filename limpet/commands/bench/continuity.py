"""`limpet bench continuity`."""

from typing import Annotated, Literal

import typer

from limpet import bench_options as shared
from limpet.evaluation_cli import options_from, progress
from limpet.options import AsJson, Config


def command(
    profile: Annotated[
        Literal["both", "asked", "forced", "capacity"],
        typer.Option(
            metavar="NAME",
            help="asked: the model asks for rollovers. forced: large results force them, and the host is killed twice. "
            "both: each in turn. capacity: price --window with no call.",
        ),
    ] = "both",
    window: Annotated[
        int, typer.Option(min=16_000, max=2_000_000, metavar="TOKENS", help="The context window.")
    ] = 16_000,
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
    """Carry one project over 13 updates and 12 emptied windows, with only history and notes."""
    options = options_from(locals())
    from bench.evaluation.continuity.run import evaluate, plan_capacity

    if profile == "capacity" or validate:
        plan_capacity(options, window, 2 if profile == "both" else 1)
    else:
        evaluate(["asked", "forced"] if profile == "both" else [profile], window, options, progress)
