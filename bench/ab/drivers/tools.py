"""The built-in agent's tools. They really run, and answer in Claude Code's formats."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_SECONDS, _MOST_CHARS = 60, 100_000
_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_TOOLS = {
    "Read": ("Read a file, with line numbers.", {"file_path": _TEXT}, {"offset": _NUMBER, "limit": _NUMBER}),
    "Bash": ("Run a shell command in the workspace.", {"command": _TEXT}, {}),
    "Edit": ("Replace text that occurs once.", {"file_path": _TEXT, "old_string": _TEXT, "new_string": _TEXT}, {}),
    "Write": ("Create or replace a file.", {"file_path": _TEXT, "content": _TEXT}, {}),
    "Grep": ("List the lines that match an extended regular expression.", {"pattern": _TEXT}, {"path": _TEXT}),
}


def catalogue(may_search: bool) -> list[tuple[str, str, dict[str, Any]]]:
    """Each tool's name, description and schema."""
    return [
        (name, about, {"type": "object", "properties": required | optional, "required": list(required)})
        for name, (about, required, optional) in _TOOLS.items()
        if may_search or name != "Grep"
    ]


@dataclass(frozen=True)
class Tools:
    workspace: Path

    def run(self, name: str, given: Any) -> tuple[str, bool]:
        """The result, and whether it is an error. A model's mistake is a result too."""
        try:
            if name == "Bash":
                return self._execute("sh", "-c", given["command"])
            if name == "Grep":
                place = os.path.relpath(self._inside(given.get("path", ".")), self.workspace.resolve())
                return self._execute("grep", "-rnIE", "-e", given["pattern"], "--", place)
            if name not in _TOOLS:
                return f"There is no tool called {name}.", True
            return self._file_tool(name, self._inside(given["file_path"]), given), False
        except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
            return f"{type(error).__name__}: {error}", True

    def _inside(self, name: str) -> Path:
        path = (self.workspace / name).resolve()
        if not path.is_relative_to(self.workspace.resolve()):
            raise ValueError(f"{name} is outside the workspace")
        return path

    def _file_tool(self, name: str, path: Path, given: Any) -> str:
        if name == "Write":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(given["content"], encoding="utf-8")
            return f"Wrote {path.name}."
        text = path.read_text(encoding="utf-8")
        if name == "Read":
            lines = list(enumerate(text.split("\n"), 1))[max(0, given.get("offset", 1) - 1) :][: given.get("limit")]
            return "\n".join(f"{number}\t{line}" for number, line in lines)[:_MOST_CHARS]
        if (found := text.count(given["old_string"])) != 1:
            raise ValueError(f"old_string occurs {found} times, not once")
        path.write_text(text.replace(given["old_string"], given["new_string"]), encoding="utf-8")
        return f"Updated {path.name}."

    def _execute(self, *command: str) -> tuple[str, bool]:
        """With none of the user's variables, so that no key can reach a result."""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        with subprocess.Popen(
            command,
            cwd=self.workspace,
            env={"PATH": path, "HOME": str(self.workspace), "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                text = process.communicate(timeout=_SECONDS)[0].decode(errors="replace").rstrip("\n")[:_MOST_CHARS]
            except subprocess.TimeoutExpired:
                return f"Stopped after {_SECONDS} seconds.", True
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            return f"Exit code {process.returncode}\n{text}", True
        return text or "(no output)", False
