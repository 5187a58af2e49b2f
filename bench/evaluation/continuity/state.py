"""All that the host must remember. It is one file, replaced whole, so a kill leaves the old state or the new."""

from typing import Any, Literal

from pydantic import BaseModel

from proxy.costs.usage import Usage

KillPoint = Literal["before", "after"]
"""Just before a rollover is stored, or just after."""


class Totals(BaseModel):
    requests: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    """Unknown once any reply has come without its count."""

    def add(self, usage: Usage) -> None:
        self.requests += 1
        self.input_tokens = _plus(self.input_tokens, usage.input)
        self.output_tokens = _plus(self.output_tokens, usage.output)


def _plus(total: int | None, more: int | None) -> int | None:
    return None if total is None or more is None else total + more


class ToolUse(BaseModel):
    name: str
    arguments: dict[str, Any]
    result: str


class Handled(BaseModel):
    """What happened during one update."""

    window: int
    """The window in which it began."""
    known_at_start: str
    """Everything that the model could see without searching: its window, the update, and all notes."""
    log_record: int | None = None
    log_window: int | None = None
    tool_uses: list[ToolUse] = []
    requests: int = 0
    notes_chars: int = 0
    answer: str | None = None


class Rollover(BaseModel):
    update: int
    is_forced: bool
    pid: int


class Start(BaseModel):
    pid: int
    rollovers: int
    totals: Totals
    """What the process found when it started."""


class State(BaseModel):
    handled: list[Handled] = []
    items: list[dict[str, Any]] = []
    """The window."""
    unseen: list[str] = []
    """Tool results at the end of the window that the model has not been sent yet."""
    counted_tokens: int | None = None
    counted_items: int = 0
    """The provider's count for so many of the window's first items."""
    wants_rollover: bool = False
    rollovers: list[Rollover] = []
    starts: list[Start] = []
    totals: Totals = Totals()
    peak_input_tokens: int = 0
