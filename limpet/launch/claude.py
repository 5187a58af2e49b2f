"""Claude Code."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from limpet.launch.arguments import has_flag, without_option
from limpet.launch.claude_settings import is_trusted, read_layers
from limpet.launch.client import APPROVED_MEMORY_TOOLS, MEMORY_SERVER, Client, Invocation, Setting, Wiring
from limpet.launch.network import PROXY_VARIABLES
from proxy.errors import LimpetError

BASE_URL = "ANTHROPIC_BASE_URL"

_BEHIND_A_BASE_URL = {
    "ENABLE_TOOL_SEARCH": "true",  # Some versions would send every tool's schema with every request.
    "CLAUDE_CODE_TOASTY_THIMBLE": "0",  # With Fable 5.1 it would add a hint and take it back, editing its own prefix.
}
_PLATFORMS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_HOUSEKEEPING = frozenset(
    {"auth", "doctor", "install", "logs", "mcp", "plugin", "plugins", "purge", "setup-token", "update", "upgrade"}
    | {"-h", "--help", "-v", "--version"}
)


def is_on(setting: Setting | None) -> bool:
    return setting is not None and setting.value.strip().lower() in ("1", "true", "yes", "on")


class ClaudeCode(Client):
    name = "claude"
    title = "Claude Code"
    install_command = "npm install -g @anthropic-ai/claude-code"
    housekeeping = _HOUSEKEEPING
    upstream_settings = ("anthropic_upstream",)
    ca_variables = ("NODE_EXTRA_CA_CERTS",)

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], folder: Path) -> None:
        super().__init__(arguments, environment, folder)
        self.layers = read_layers(arguments, environment, folder)

    def variable(self, name: str) -> Setting | None:
        for layer in reversed(self.layers):
            if name in layer.variables:
                return Setting(layer.variables[name], layer.source) if layer.variables[name] else None
        return super().variable(name)

    def check(self) -> None:
        if has_flag(self.arguments, "--bg", "--background"):
            raise LimpetError(
                f"a background session would outlive this proxy. Run `limpet serve`, and set {BASE_URL} to it."
            )
        if has_flag(self.arguments, "-p", "--print") or is_trusted(self.layers, self.folder):
            return
        # Claude Code asks before it lets a repository redirect its credentials. Limpet must not do so unasked.
        for layer in self.layers:
            names = {BASE_URL, *PROXY_VARIABLES, *self.ca_variables}.intersection(layer.variables)
            if names and layer.scope in ("project", "local"):
                raise LimpetError(
                    f"{layer.source} sets {min(names)}, and Claude Code has not been told to trust this folder. "
                    "Read that file; if you trust it, run `claude` here once and say so."
                )

    def base_url(self) -> Setting | None:
        return self.variable(BASE_URL)

    def bypass(self) -> str | None:
        for name in (f"CLAUDE_CODE_USE_{platform}" for platform in _PLATFORMS):
            if (found := self.variable(name)) and is_on(found):
                return f"{name} is set in {found.source}"
        return None

    def model(self) -> str | None:
        if named := self.variable("ANTHROPIC_MODEL"):
            return named.value
        return next((str(one.settings["model"]) for one in reversed(self.layers) if "model" in one.settings), None)

    def managed_base_url(self) -> str | None:
        """The file in which an administrator has fixed the base URL."""
        return next((one.source for one in self.layers if one.scope == "managed" and BASE_URL in one.variables), None)

    def invocation(self, wiring: Wiring) -> Invocation:
        variables = dict(wiring.variables)
        if wiring.base_url:
            if source := self.managed_base_url():
                raise LimpetError(f"{source} fixes {BASE_URL}, which nothing can override. Use --intercept.")
            variables[BASE_URL] = wiring.base_url
            variables |= {name: value for name, value in _BEHIND_A_BASE_URL.items() if not self.variable(name)}
        arguments = self.arguments
        # Values are joined on with `=`, or an option that takes a list would swallow the prompt.
        if self._has_emptied_a_pipe() or any(name in layer.variables for layer in self.layers for name in variables):
            arguments = [f"--settings={self._settings_with(variables, wiring.scratch)}"]
            arguments += without_option(self.arguments, "--settings")
        if wiring.memory_command:
            command, *args = wiring.memory_command
            servers = {"mcpServers": {MEMORY_SERVER: {"command": command, "args": args, "alwaysLoad": True}}}
            allowed = ",".join(f"mcp__{MEMORY_SERVER}__{tool}" for tool in APPROVED_MEMORY_TOOLS)
            arguments = [f"--mcp-config={json.dumps(servers)}", f"--allowedTools={allowed}", *arguments]
        return Invocation(arguments, variables)

    def _has_emptied_a_pipe(self) -> bool:
        return any(layer.scope == "flag" and (self.folder / layer.source).is_fifo() for layer in self.layers)

    def _settings_with(self, variables: Mapping[str, str], scratch: Path) -> Path:
        """Only the last `--settings` counts, so the user's own is carried over. It may hold secrets, hence a file."""
        theirs = next((layer for layer in self.layers if layer.scope == "flag"), None)
        settings = {**theirs.settings, "env": {**theirs.variables, **variables}} if theirs else {"env": variables}
        (scratch / "settings.json").write_text(json.dumps(settings))
        return scratch / "settings.json"

    def resume_arguments(self, sessions: Sequence[str]) -> list[str]:
        return ["--resume", sessions[0]] if sessions else ["--continue"]
