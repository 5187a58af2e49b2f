"""Scripted failures."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bench.simulator.errors import ApiError
from bench.simulator.log import Received

_MODEL_ENDPOINTS = ("messages", "responses", "compact", "chat")


@dataclass(slots=True)
class Fault:
    """What goes wrong, on which requests.

    The steps run in this order: `delay`, `pause`, `stall`, `ping_seconds`, then `reset` or `status`. They run before
    the first byte, or after `after_events` events of a stream; there a `status` becomes an error event.
    """

    on: str = "model"  # "model", "judge", "any", or an endpoint's name as the log gives it.
    when: Callable[[Received], bool] | None = None
    skip: int = 0  # Let this many matching requests through first.
    times: int | None = 1  # None is for ever.

    after_events: int | None = None
    delay: float = 0
    pause: threading.Event | None = None  # Wait until it is set.
    stall: bool = False  # Wait until the client leaves.
    ping_seconds: float = 0  # Needs a stream, and starts after its first event unless `after_events` says otherwise.
    ping_interval: float = 0.05
    reset: bool = False
    status: int | None = None  # For a redirect, give a 3xx and a Location header.
    message: str = "Scripted fault."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    refuse: bool = False  # The model or LLM judge declines to answer.
    skip_answers: int = 0  # A judge leaves out its last answers.

    reached: threading.Event = field(default_factory=threading.Event)  # Set when the steps first begin.

    def __post_init__(self) -> None:
        if self.ping_seconds and self.after_events is None:
            self.after_events = 1

    def claims(self, received: Received) -> bool:
        """Whether this request gets the fault. Uses up one of `skip` or `times`."""
        kind = "judge" if received.judge else "model" if received.endpoint in _MODEL_ENDPOINTS else "other"
        if self.times == 0 or self.on not in ("any", kind, received.endpoint):
            return False
        if self.when and not self.when(received):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.times is not None:
            self.times -= 1
        return True

    async def wait(self) -> None:
        self.reached.set()
        await asyncio.sleep(self.delay)
        while self.pause is not None and not self.pause.is_set():  # Polled, as another thread may set it.
            await asyncio.sleep(0.005)
        if self.stall:
            await asyncio.Event().wait()

    def error(self) -> ApiError | None:
        return ApiError(self.message, self.status, code=self.code) if self.status else None
