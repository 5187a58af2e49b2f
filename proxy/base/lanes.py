"""Keeps small requests quick beside a crowd of large ones."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LARGE_BYTES = 200_000
_LARGE_AT_ONCE = 2
"""Threads share one interpreter, so more would gain nothing. The second passes a first that waits for the disk."""
_PATIENCE_SECONDS = 2.0
"""After this long a request stops queuing, because those ahead of it may be waiting for a locked store."""


class Lanes:
    """Work on large bodies queues for a few worker threads, which leaves the others free for small ones."""

    def __init__(self) -> None:
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def run(self, body: bytes, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        async with AsyncExitStack() as stack:
            if len(body) >= LARGE_BYTES:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await stack.enter_async_context(self._large)
            return await asyncio.to_thread(work, *arguments)
