"""What runs beside the pipeline and watches it. The proxy forwards the same bytes with or without any of it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from proxy.archive.writer import ArchiveWriter
from proxy.exchange import Observer
from proxy.records import Recorder
from proxy.settings import Settings
from proxy.store import Store


@asynccontextmanager
async def companions(settings: Settings, store: Store, app: web.Application) -> AsyncIterator[list[Observer]]:
    """Add their routes to `app`, and yield their observers."""
    observers: list[Observer] = [Recorder(settings.record, settings)] if settings.record else []
    writer = ArchiveWriter(settings) if settings.archive else None
    try:
        yield [*observers, writer] if writer else observers
    finally:
        if writer:
            await asyncio.to_thread(writer.close)
