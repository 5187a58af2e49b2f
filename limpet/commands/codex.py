"""`limpet codex`."""

from limpet.launch import cli

PANEL = "Run"
OPTIONS = cli.OPTIONS
command = cli.launcher("codex", "Codex")
