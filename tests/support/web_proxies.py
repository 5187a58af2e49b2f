"""Web proxies on loopback, which tunnel only to loopback and note what they were asked for."""

import asyncio
import struct
from contextlib import asynccontextmanager

from tests.support.tls import relay


async def _http(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    host, _, port = head.split()[1].decode().rpartition(":")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return host, int(port)


async def _socks5(reader, writer):
    """Wants the login `me` and `p@ss`, and a host name."""

    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1)
    await counted()
    writer.write(b"\x05\x02")
    await reader.readexactly(1)
    is_known = (await counted(), await counted()) == (b"me", b"p@ss")
    writer.write(b"\x01\x00" if is_known else b"\x01\x01")
    await reader.readexactly(4)
    host, (port,) = await counted(), struct.unpack(">H", await reader.readexactly(2))
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    return host.decode(), port


@asynccontextmanager
async def web_proxy(scheme):
    """Yields its address, and the list of hosts that it has been asked for."""
    hosts = []

    async def serve(reader, writer):
        try:
            host, port = await (_http if scheme == "http" else _socks5)(reader, writer)
        except (asyncio.IncompleteReadError, ConnectionError):
            return writer.close()
        hosts.append(host)
        return await relay(reader, writer, port)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"{scheme}://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}", hosts
    finally:
        server.close()
