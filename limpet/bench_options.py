"""Options that the evaluations share. `bench.runs` acts on them."""

from pathlib import Path
from typing import Annotated

import typer

LIVE = "Against a real provider"

Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="RUN_DIR", help="A new folder for the run, or an interrupted run's to resume it."),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The same seed gives the same tasks.")]
RequireClean = Annotated[bool, typer.Option("--require-clean", help="Refuse to run from uncommitted source.")]
Model = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model to ask for.")]
Live = Annotated[bool, typer.Option("--live", help="Call a real provider. This spends money.", rich_help_panel=LIVE)]
MaxCostUsd = Annotated[
    float | None,
    typer.Option("--max-cost-usd", metavar="USD", help="Send nothing that could pass this sum.", rich_help_panel=LIVE),
]
Validate = Annotated[
    bool, typer.Option("--validate", help="Print the plan and its price, and call no provider.", rich_help_panel=LIVE)
]
Upstream = Annotated[
    str | None,
    typer.Option(
        "--upstream", metavar="URL", help="Another origin, with no /v1. Not live evidence.", rich_help_panel=LIVE
    ),
]
KeyEnv = Annotated[
    str | None,
    typer.Option(
        "--key-env",
        metavar="NAME",
        help="The variable that holds the key. Default: ANTHROPIC_API_KEY or OPENAI_API_KEY.",
        rich_help_panel=LIVE,
    ),
]
ChargeUnsettled = Annotated[
    bool,
    typer.Option("--charge-unsettled", help="Count unsettled reservations as spent, and resume.", rich_help_panel=LIVE),
]
