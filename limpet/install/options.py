"""The options that `limpet install` and `limpet uninstall` share."""

from typing import Annotated

import typer

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]
Clients = Annotated[
    list[str] | None,
    typer.Option("--client", metavar="NAME", help="Only this client, by its launcher's name, such as claude or codex."),
]
