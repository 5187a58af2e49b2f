"""The released `limpet.commands.codex`. The command itself now comes from the list of clients."""

from limpet.launch import cli

PANEL = "Run"
OPTIONS = cli.OPTIONS
command = cli.launcher("codex", "Codex")
