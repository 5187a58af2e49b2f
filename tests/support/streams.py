"""A patient client for tests that watch a reply as it arrives."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp

from tests.support.dialogue import PATHS


@asynccontextmanager
async def streaming(talk):
    """Sends a `Dialogue`'s history as a streaming request, and yields the open response."""
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=None)) as session,
        session.post(talk.url + PATHS[talk.dialect], json=talk.body | {"stream": True}, headers=talk.headers) as reply,
    ):
        yield reply


async def next_event(reply):
    return await reply.content.readuntil(b"\n\n")


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)
