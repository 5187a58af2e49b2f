"""The pinned Claude Code and Codex. Each turn is one run of the client, which resumes its session."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from bench.ab.drivers.base import Agent, AgentFailed
from bench.agents.clients import ClaudeCode, Client, Codex

_TURN_SECONDS = 1_800


@dataclass(kw_only=True)
class RealAgent(Agent):
    session: str | None = None

    @abstractmethod
    def client(self) -> Client: ...

    def ask(self, prompt: str) -> str:
        client = self.client()
        run = client.resume(self.session, prompt) if self.session else client.run(prompt)
        self.session = run.session_id
        if run.exit_status != 0:
            ending = "took too long" if run.exit_status is None else f"exited with status {run.exit_status}"
            raise AgentFailed(f"{client.name} {ending}")
        return run.answer or ""

    def _shared(self) -> dict[str, Any]:
        place = {"base_url": self.url, "workspace": self.workspace, "home": self.home}
        return place | {"model": self.model, "api_key": self.key, "timeout": _TURN_SECONDS}


class ClaudeAgent(RealAgent):
    def client(self) -> Client:
        tools = "Read,Bash,Edit,Write" + ",Grep,Glob" * self.may_search
        return ClaudeCode(**self._shared(), allowed_tools=tools)


class CodexAgent(RealAgent):
    def client(self) -> Client:
        """It searches through its shell, so the tool that its catalogue gains is another."""
        settings = [
            f"model_providers.bench.supports_websockets={str(self.transport == 'websocket').lower()}",
            f"features.view_image={str(self.may_search).lower()}",
        ]
        return Codex(**self._shared(), args=[word for setting in settings for word in ("-c", setting)])
