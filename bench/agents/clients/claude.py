"""Claude Code."""

from collections.abc import Mapping
from dataclasses import dataclass

from bench.agents.clients.runner import Client
from bench.simulator.model import Json

_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
)


@dataclass(kw_only=True)
class ClaudeCode(Client):
    name = "claude"

    subscription: bool = False  # Send the key as a subscription login's bearer token.
    allowed_tools: str = "Read,Grep,Glob,Bash,Edit,Write,Agent"

    def arguments(self, task: str, session_id: str | None = None, *, fork: bool = False) -> list[str]:
        return [
            *("-p", "--output-format", "stream-json", "--verbose"),
            *("--permission-mode", "acceptEdits", "--allowedTools", self.allowed_tools),
            *(("--model", self.model) if self.model else ()),
            *(("--resume", session_id) if session_id else ()),
            *(("--fork-session",) if fork else ()),
            *self.args,
            *("--", task),
        ]

    def _set_up(self, base: Mapping[str, str]) -> dict[str, str]:
        key = "CLAUDE_CODE_OAUTH_TOKEN" if self.subscription else "ANTHROPIC_API_KEY"
        return {"ANTHROPIC_BASE_URL": self.base_url, key: self.api_key, **dict.fromkeys(_QUIET, "1")}

    def _outcome(self, events: list[Json]) -> tuple[str | None, str | None]:
        last = next((event for event in reversed(events) if event.get("type") == "result"), {})
        return last.get("session_id"), last.get("result")
