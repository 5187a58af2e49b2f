"""A minimal coding agent: a Messages tool loop whose tools really run, and answer in Claude Code's formats."""

import asyncio
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from bench.simulator.model import Json
from proxy.errors import CheckFailed

MODEL = "claude-opus-5-6"
ROOT = Path("/project")  # What the model calls the workspace, so that no figure depends on a temporary name.
_HEADERS = {"x-api-key": "invented-key", "anthropic-version": "2023-06-01"}
_REQUEST = {
    "model": MODEL,
    "max_tokens": 1000,
    "thinking": {"type": "adaptive"},
    "cache_control": {"type": "ephemeral"},
    "system": "You are a coding agent.",
    "tools": [{"name": name, "input_schema": {"type": "object"}} for name in ("Read", "Grep", "Bash", "Edit")],
}


@dataclass
class Agent:
    """It keeps every result whole, and resends them all with each request, as real clients do."""

    workspace: Path
    messages: list[Json] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)  # By call id.

    async def work(self, url: str, task: str) -> str:
        self.messages.append({"role": "user", "content": task})
        while True:
            status, reply = await self.send(url)
            if status != 200:
                raise CheckFailed(f"the demo's request got HTTP {status}: {reply['error']['message']}")
            self.messages.append({"role": "assistant", "content": reply["content"]})
            calls = [block for block in reply["content"] if block["type"] == "tool_use"]
            if not calls:
                return str(reply["content"][-1]["text"])
            results = [await asyncio.to_thread(self._result, call) for call in calls]
            self.messages.append({"role": "user", "content": results})

    async def send(self, url: str) -> tuple[int, Json]:
        body = {**_REQUEST, "messages": self.messages}
        async with aiohttp.request("POST", f"{url}/v1/messages", json=body, headers=_HEADERS) as response:
            return response.status, await response.json()

    def _result(self, call: Json) -> Json:
        name, given = call["name"], call["input"]
        if name == "Bash":
            text, status = self._shell(given["command"])
        else:
            text, status = _file_tool(name, given, self.workspace / named_file(given)), 0
        self.outputs[call["id"]] = text = f"Exit code {status}\n{text}" if status else text
        return {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": bool(status)}

    def _shell(self, command: str) -> tuple[str, int]:
        program, *words = shlex.split(command)
        argv = [sys.executable, "-EB", *words] if program == "python" else [program, *words]
        done = subprocess.run(argv, cwd=self.workspace, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.stdout.rstrip("\n"), done.returncode


def named_file(given: Json) -> Path:
    return Path(given.get("file_path") or given["path"]).relative_to(ROOT)


def _file_tool(name: str, given: Json, path: Path) -> str:
    text = path.read_text()
    lines = enumerate(text.split("\n"), 1)
    if name == "Read":
        return "\n".join(f"{number}\t{line}" for number, line in lines)
    if name == "Grep":
        return "\n".join(f"{number}:{line}" for number, line in lines if re.search(given["pattern"], line))
    if text.count(given["old_string"]) != 1:
        raise CheckFailed(f"the demo's edit does not match {path.name}")
    path.write_text(text.replace(given["old_string"], given["new_string"]))
    return f"The file {path.name} has been updated successfully."
