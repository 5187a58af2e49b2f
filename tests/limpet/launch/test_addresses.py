import asyncio
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from limpet.launch.addresses import is_limpet_url, own_limpet_health
from tests.support.launchers import free_port


@pytest.mark.parametrize(
    ("claim", "is_believed"), [({"pid": os.getpid()}, True), ({"pid": os.getppid()}, False), ({"pid": "1"}, False)]
)
async def test_a_limpet_is_believed_only_if_the_process_it_names_holds_the_port(claim, is_believed):
    async def health(request):
        return web.json_response({"service": "limpet", **claim})

    async with RawTestServer(health) as server:
        assert bool(await asyncio.to_thread(own_limpet_health, server.port, None)) == is_believed
        assert await asyncio.to_thread(is_limpet_url, f"http://localhost:{server.port}/v1", 0)


def test_a_silent_port_was_a_limpet_only_if_it_is_limpets_usual_one(simulator):
    port = free_port()
    assert is_limpet_url(f"http://127.0.0.1:{port}", port)
    assert not is_limpet_url(f"http://127.0.0.1:{port}", 0)
    assert not is_limpet_url(simulator.url, simulator.port)
    assert not is_limpet_url("http://[bad", 0)
