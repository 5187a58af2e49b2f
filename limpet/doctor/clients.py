"""Whether the clients are installed, and set up in a way that works with Limpet."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from limpet.doctor.finding import Finding, failed, failed_with, fine, warned
from limpet.launch.addresses import is_limpet_url, is_listening, local_address
from limpet.launch.claude import BASE_URL, ClaudeCode
from limpet.launch.client import Client, is_on
from limpet.launch.clouds import cloud_set_up
from limpet.launch.run import CLIENTS, settings_for
from proxy.errors import LimpetError
from proxy.settings import Settings

TESTED = {"claude": "2.1.358", "codex": "0.177.3"}
_WHEN_OLDER = {"claude": " Behind a base URL, an older one may assume a 200k window where the model has 1M."}
_VERSION = re.compile(r"\d{1,9}\.\d{1,9}\.\d{1,9}")


def check_clients(settings: Settings, environment: Mapping[str, str], folder: Path) -> Iterator[Finding]:
    programs = {name: shutil.which(name) for name in CLIENTS}
    if not any(programs.values()):
        commands = " or ".join(f"`{kind.install_command}`" for kind in CLIENTS.values())
        yield warned("clients", "Neither `claude` nor `codex` is on PATH.", f"To use a launcher, run {commands}.")
    for name, kind in CLIENTS.items():
        if program := programs[name]:
            yield _check_version(kind, program)
        try:  # An editor's extension reads the same files, so they are checked even with no program on PATH.
            yield from _check_set_up(kind([], environment, folder), settings)
        except LimpetError as error:
            yield failed_with(name, error)


def _check_version(kind: type[Client], program: str) -> Finding:
    try:
        done = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
        found = _VERSION.search(done.stdout.decode(errors="replace"))
    except (OSError, subprocess.TimeoutExpired):
        found = None
    if found is None:
        return failed(kind.name, f"{program} did not give its version.", f"Reinstall it: `{kind.install_command}`.")
    tested = TESTED[kind.name]
    detail = f"{kind.title} {found[0]}; Limpet is tested with {tested}."
    if [int(part) for part in found[0].split(".")] < [int(part) for part in tested.split(".")]:
        return warned(kind.name, detail + _WHEN_OLDER.get(kind.name, ""), f"Run `{kind.name} update`.")
    return fine(kind.name, detail)


def _check_set_up(client: Client, settings: Settings) -> Iterator[Finding]:
    if cause := client.bypass():
        fix = "Limpet carries a request only where it knows the way. Change that setting, or run the client alone."
        yield warned(client.name, f"Requests bypass Limpet: {cause}.", fix)
    if base_url := client.base_url():
        where = f"The base URL in {base_url.source}"
        if not is_limpet_url(base_url.value, settings.port):
            settings_for(client, settings)
            yield fine(
                client.name, f"{where} will be the upstream{', but for `upstream`' if settings.upstream else ''}."
            )
        elif (address := local_address(base_url.value)) and not is_listening(address[1], address[0]):
            problem = f"{where} points at a Limpet that is not running, so plain `{client.name}` cannot connect."
            yield failed(client.name, problem, f"Remove it and use `limpet {client.name}`, or start `limpet serve`.")
        else:
            problem = f"{where} points at Limpet, so plain `{client.name}` works only while that proxy runs."
            yield warned(client.name, problem, f"Remove it and use `limpet {client.name}`, or run Limpet as a service.")
    if isinstance(client, ClaudeCode):
        yield from _claude_traps(client, settings)
    client.check()


def _claude_traps(client: ClaudeCode, settings: Settings) -> Iterator[Finding]:
    for layer in client.layers:
        if layer.syntax_error:
            problem = f"{layer.source} is not valid JSON, so it is ignored, and any base URL in it too."
            yield warned("claude", problem, f"Mend it: {layer.syntax_error}.")
    if cloud := cloud_set_up(client, settings):
        yield fine("claude", f"Requests will go to {' and '.join(platform.title for platform in cloud.platforms)}.")
    if (server := client.server_settings()) and not settings.intercept:
        problem = (
            f"Behind a base URL, Claude Code neither applies nor refreshes the managed settings in {server.source}."
        )
        yield failed("claude", problem, "Use `limpet claude --intercept`, or set `intercept = true`.")
    if (source := client.managed_base_url()) and not settings.intercept and not client.bypass():
        yield warned("claude", f"{source} fixes {BASE_URL}.", "Use `limpet claude --intercept`.")
    cost = "every tool's schema is sent with every request"
    if (search := client.variable("ENABLE_TOOL_SEARCH")) and search.value.lower() in ("false", "0", "no", "off"):
        yield warned("claude", f"ENABLE_TOOL_SEARCH is off in {search.source}, so {cost}.", "Remove it.")
    if (betas := client.variable("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS")) and is_on(betas):
        problem = f"CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS is set in {betas.source}, so {cost}."
        yield warned("claude", problem, "Remove it, unless your gateway needs it. Limpet does not.")
    if (caching := client.variable("DISABLE_PROMPT_CACHING")) and is_on(caching):
        problem = f"DISABLE_PROMPT_CACHING is set in {caching.source}, so every request is billed in full."
        yield warned("claude", problem, "Remove it. Limpet keeps the cache intact.")
    hint, base_url = client.variable("CLAUDE_CODE_TOASTY_THIMBLE"), client.base_url()
    is_launcher_skipped = base_url is not None and is_limpet_url(base_url.value, settings.port)
    if re.search(r"fable-5[-.]1\b", client.model() or "") and (hint.value != "0" if hint else is_launcher_skipped):
        problem = "With Fable 5.1 behind a base URL, Claude Code edits its own history at every step."
        yield warned("claude", problem, "Set CLAUDE_CODE_TOASTY_THIMBLE=0, as `limpet claude` does by default.")
