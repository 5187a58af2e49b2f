"""What the memory commands share."""

import json
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.errors import LimpetError

if TYPE_CHECKING:
    from proxy.memory.deletion import Deletion
    from proxy.memory.project import Memory

Project = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="The folder that the client runs in. Default: the working folder."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")]

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def memory_of(project: Path | None, state_dir: Path | None, config: Path | None) -> "closing[Memory]":
    from proxy.config import load_settings
    from proxy.memory.project import open_memory

    return open_memory(load_settings(config, state_dir=state_dir), project)


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text.replace("\r\n", "\n"))


def show(text: str, data: object, as_json: bool) -> None:
    print(json.dumps(data, indent=2) if as_json else harmless(text))


def delete_confirmed(memory: "Memory", deletion: "Deletion", *, yes: bool, as_json: bool) -> None:
    from proxy.memory import views
    from proxy.memory.deletion import carry_out

    if not yes:
        print(harmless(views.deletion_preview(deletion)), file=sys.stderr)
        if not sys.stdin.isatty():
            raise LimpetError("nothing was deleted. To confirm, add --yes.")
        typer.confirm("Delete?", abort=True, err=True)
    carry_out(memory, deletion)
    show(views.deletion_receipt(deletion), views.deletion_json(deletion), as_json)
