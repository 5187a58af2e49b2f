"""The released `limpet.commands.claude`. The command itself now comes from the list of clients."""

from limpet.launch import cli

PANEL = "Run"
OPTIONS = cli.OPTIONS
command = cli.launcher("claude", "Claude Code")
