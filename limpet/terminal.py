"""Printing other people's text, and asking before a deletion."""

import json
import re
import sys

import typer

from proxy.errors import LimpetError

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Terminal escapes and direction overrides, spelt out instead of obeyed."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text.replace("\r\n", "\n"))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def confirm_deletion(preview: str) -> None:
    print(harmless(preview), file=sys.stderr)
    if not sys.stdin.isatty():
        raise LimpetError("nothing was deleted. To confirm, add --yes.")
    typer.confirm("Delete?", abort=True, err=True)
