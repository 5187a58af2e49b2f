"""Runs the command line in this process, through its real entry point."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from limpet.main import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def limpet(*words):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", ["limpet", *map(str, words)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    return Ran(status, out.getvalue(), err.getvalue())
