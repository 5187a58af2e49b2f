"""A repository's `.limpet.toml`. Whoever can commit there writes it, so it can only make Limpet cut less."""

import os
import stat
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from proxy.base.caches import Lru
from proxy.config import explain, parse_toml
from proxy.configuration.doubts import doubts_about_patterns
from proxy.configuration.patterns import path_globs, tool_globs
from proxy.errors import LimpetError
from proxy.settings import Level, Policy, Settings

REPOSITORY_FILE = ".limpet.toml"
_POLICIES: tuple[Policy, ...] = ("off", "shadow", "dedupe", "sticky", "epoch")
"""From the one that changes least."""
_MOST_BYTES = 16_384
_MOST_DOTS = 2_000
"""The TOML parser's memory grows with the square of a dotted key's length."""
_MOST_GLOBS = 1_000
_MOST_FOLDERS = 64
_REMEMBERED_FILES = 256
_MOST_PROBLEMS, _MOST_PROBLEM_CHARS = 10, 400

_Patterns = tuple[Annotated[str, Field(max_length=300)], ...]


class Wishes(BaseModel):
    """All that a repository may say."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    protect_paths: _Patterns = ()
    protect_tools: _Patterns = ()
    policy: Policy | None = None
    level: Level | None = None

    def applied_to(self, settings: Settings) -> Settings:
        policy = min(settings.policy, self.policy or settings.policy, key=_POLICIES.index)
        if (settings.policy, policy) == ("dedupe", "shadow"):  # Shadow would call the judge, which dedupe never does.
            policy = "off"
        changes = {
            "policy": policy,
            "level": min(settings.level, self.level or settings.level, key=get_args(Level).index),
            "protect_paths": settings.protect_paths + self.protect_paths,
            "protect_tools": settings.protect_tools + self.protect_tools,
        }
        return settings.model_copy(update=changes)


@dataclass(frozen=True, slots=True)
class RepositoryFile:
    path: Path
    wishes: Wishes | None
    """None if the file cannot be read at all. A single bad entry is only left out."""
    problems: tuple[str, ...]


def _read(path: Path) -> bytes:
    """It follows no link and waits on no pipe, so that a repository cannot make the proxy open something else."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            raise LimpetError(f"{path} is not an ordinary file. Put the file itself there, and not a link.")
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise LimpetError(f"cannot read {path}: {error.strerror}.") from error


def parse_wishes(path: Path, data: bytes) -> tuple[Wishes, list[str]]:
    """Also returns what is wrong with the entries that were left out."""
    too_large = LimpetError(f"{path} is too large. Keep it under {_MOST_BYTES:,} bytes, with fewer, wider patterns.")
    if len(data) > _MOST_BYTES or data.count(b".") > _MOST_DOTS:
        raise too_large
    given = parse_toml(path, data)
    allowed = ", ".join(Wishes.model_fields)
    others = (name for name in given if name not in Wishes.model_fields)
    problems = [f"{path}: {name!r} is ignored. A repository can set only {allowed}." for name in others]
    try:
        wishes = Wishes.model_validate(given)
    except ValidationError as error:
        problems += [explain(problem, str(path)) for problem in error.errors()]
        bad = {problem["loc"][0] for problem in error.errors()}
        wishes = Wishes.model_validate({name: value for name, value in given.items() if name not in bad})
    if len(path_globs(wishes.protect_paths)) + len(tool_globs(wishes.protect_tools)) > _MOST_GLOBS:
        raise too_large
    problems += [f"{path}: {doubt}" for doubt in doubts_about_patterns(wishes.protect_paths, wishes.protect_tools)]
    return wishes, [problem[:_MOST_PROBLEM_CHARS] for problem in problems[:_MOST_PROBLEMS]]


class Repositories:
    """Reads the files afresh for each request, and parses one only when it has changed. Safe between threads."""

    def __init__(self, on_problem: Callable[[str], object] = lambda problem: None) -> None:
        self._on_problem = on_problem
        self._known: Lru[str, tuple[bytes | None, RepositoryFile]] = Lru(_REMEMBERED_FILES)
        self._lock = threading.Lock()

    def files_for(self, project: str | None) -> list[RepositoryFile]:
        """Those in the project's folder and in every folder above it, nearest first."""
        if not project or not os.path.isabs(project) or project.count(os.sep) > _MOST_FOLDERS:
            return []
        folder = Path(project)
        paths = (os.path.join(one, REPOSITORY_FILE) for one in (folder, *folder.parents))
        with self._lock:
            return [self._file(Path(path)) for path in paths if os.path.lexists(path)]

    def settings_for(self, project: str | None, settings: Settings) -> Settings:
        for file in self.files_for(project):
            settings = file.wishes.applied_to(settings) if file.wishes else settings
        return settings

    def _file(self, path: Path) -> RepositoryFile:
        """A file that breaks, as in a merge conflict, keeps the wishes that it last had."""
        seen, last = self._known.get(str(path)) or (None, None)
        content = None
        try:
            content = _read(path)
            if last and content == seen:
                return last
            wishes, problems = parse_wishes(path, content)
            file = RepositoryFile(path, wishes, tuple(problems))
        except LimpetError as error:
            file = RepositoryFile(path, last.wishes if last else None, (str(error),))
        self._known.put(str(path), (content, file))
        if not last or last.problems != file.problems:
            for problem in file.problems:
                self._on_problem(problem)
        return file
