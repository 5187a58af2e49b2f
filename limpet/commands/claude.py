"""`limpet claude`."""

from limpet.launch import cli

PANEL = "Run"
OPTIONS = cli.OPTIONS
command = cli.launcher("claude", "Claude Code")
