"""Tasks that outlive the request that started them."""

import asyncio
from collections.abc import Coroutine
from logging import ERROR
from typing import Any, TypeVar

from proxy.base.logs import log
from proxy.errors import LimpetError

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def run(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self, grace: float) -> None:
        """Let tasks run for `grace` seconds more, then cancel them."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, LimpetError):  # Whoever awaits the task reports a `LimpetError`.
            log(ERROR, "a background task failed", error)
