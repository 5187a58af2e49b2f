"""What a scripted model can do, whichever client carries it out. Paths are relative to the workspace."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ReadFile:
    path: str
    lines: tuple[int, int] | None = None  # First and last, counted from 1.


@dataclass(frozen=True, slots=True)
class Search:
    pattern: str  # An extended regular expression.
    path: str = "."


@dataclass(frozen=True, slots=True)
class Shell:
    command: str


@dataclass(frozen=True, slots=True)
class Edit:
    """`old` and `new` are whole lines with no final newline, which every client's edit tool can express."""

    path: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Write:
    path: str
    content: str


@dataclass(frozen=True, slots=True)
class Subagent:
    """The subagent's turns come to the same scripted model, with `task` as their latest human text."""

    task: str
    name: str = "helper"


Action = ReadFile | Search | Shell | Edit | Write | Subagent
