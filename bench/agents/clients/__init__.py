"""The real coding clients, run in isolation, and the tool calls that a scripted model needs to drive them."""

from bench.agents.clients.actions import Action, Edit, ReadFile, Search, Shell, Subagent, Write
from bench.agents.clients.binaries import ClientMissing, find_client
from bench.agents.clients.claude import ClaudeCode
from bench.agents.clients.codex import Codex
from bench.agents.clients.opencode import Opencode
from bench.agents.clients.playbook import Playbook, Step, asks_for_summary
from bench.agents.clients.runner import Client, ClientRun
from bench.agents.clients.toolbox import Toolbox, toolbox_for

__all__ = [
    "Action",
    "ClaudeCode",
    "Client",
    "ClientMissing",
    "ClientRun",
    "Codex",
    "Edit",
    "Opencode",
    "Playbook",
    "ReadFile",
    "Search",
    "Shell",
    "Step",
    "Subagent",
    "Toolbox",
    "Write",
    "asks_for_summary",
    "find_client",
    "toolbox_for",
]
