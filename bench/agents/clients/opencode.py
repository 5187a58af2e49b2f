"""opencode."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from bench.agents.clients.runner import Client
from bench.simulator.model import Dialect, Json

_QUIET = (
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
)
_PROVIDERS = {
    "messages": ("anthropic", "claude-sonnet-5"),
    "responses": ("openai", "gpt-5.5"),
    "chat": ("bench", "simulated-coder"),
}


@dataclass(kw_only=True)
class Opencode(Client):
    name = "opencode"

    dialect: Dialect = "chat"

    @property
    def _route(self) -> tuple[str, str]:
        provider, default_model = _PROVIDERS[self.dialect]
        return provider, self.model or default_model

    def arguments(self, task: str, session_id: str | None = None, *, fork: bool = False) -> list[str]:
        return [
            *("run", "--format", "json", "-m", "/".join(self._route)),
            *(("--session", session_id) if session_id else ()),
            *(("--fork",) if fork else ()),
            *self.args,
            *("--", task),
        ]

    def _set_up(self, base: Mapping[str, str]) -> dict[str, str]:
        name, model = self._route
        provider: Json = {"options": {"baseURL": f"{self.base_url}/v1", "apiKey": self.api_key}}
        if self.dialect == "chat":
            provider |= {"npm": "@ai-sdk/openai-compatible", "models": {model: {}}}
        config = {"provider": {name: provider}, "share": "disabled", "snapshot": False, "lsp": False}
        offline = {"npm_config_offline": "true"}  # Or it tries to install its plugin package at every start.
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), **offline, **dict.fromkeys(_QUIET, "1")}

    def _outcome(self, events: list[Json]) -> tuple[str | None, str | None]:
        session_id = next((event["sessionID"] for event in events if "sessionID" in event), None)
        return session_id, next((e["part"]["text"] for e in reversed(events) if e.get("type") == "text"), None)
