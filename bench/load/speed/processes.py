"""Starts the bare relay and Limpet as processes of their own, and reads what they use."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from proxy.errors import CheckFailed

START_SECONDS, STOP_SECONDS, SETTLE_SECONDS = 60, 10, 5
USER_SETTINGS = re.compile(r"LIMPET_.*|.*_PROXY", re.IGNORECASE)
MEGABYTE = 1_000_000


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    process: psutil.Process
    ready_seconds: float

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._family())

    def resident_mb(self) -> float:
        return sum(process.memory_info().rss for process in self._family()) / MEGABYTE

    def peak_mb(self) -> float | None:
        """The most that it has held so far, where the system keeps count."""
        with suppress(OSError):
            if peak := re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text()):
                return int(peak[1]) * 1024 / MEGABYTE
        return None

    async def settle(self) -> None:
        """Wait for background work to end, so that it is counted and does not slow the next route."""
        used, deadline = -1.0, time.monotonic() + SETTLE_SECONDS
        while used != (used := self.cpu_seconds()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def start_relay(upstream: str) -> AbstractAsyncContextManager[Server]:
    return _start("the bare relay", lambda port, folder: ["bench.load.speed.relay", port, upstream])


def start_limpet(upstream: str) -> AbstractAsyncContextManager[Server]:
    """With default settings, whatever the user's are, and an empty state folder."""

    def arguments(port: str, folder: Path) -> list[str]:
        (config := folder / "config.toml").touch()
        places = ["--state-dir", str(folder / "state"), "--config", str(config)]
        return ["limpet", "serve", "--port", port, "--upstream", upstream, *places]

    return _start("Limpet", arguments)


@asynccontextmanager
async def _start(name: str, arguments: Callable[[str, Path], list[str]]) -> AsyncIterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {key: value for key, value in os.environ.items() if not USER_SETTINGS.fullmatch(key)}
    with tempfile.TemporaryDirectory(prefix="limpet-speed-") as folder, Path(folder, "log").open("w+b") as log:
        command = [sys.executable, "-m", *arguments(str(port), Path(folder))]
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            url = f"http://127.0.0.1:{port}"
            if not await _becomes_ready(url, child):
                log.seek(0)
                raise CheckFailed(f"{name} did not start: {log.read()[-2_000:].decode(errors='replace')}")
            yield Server(url, psutil.Process(child.pid), time.perf_counter() - began)
        finally:
            child.terminate()
            try:
                await asyncio.to_thread(child.wait, STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()


async def _becomes_ready(url: str, child: "subprocess.Popen[bytes]") -> bool:
    deadline = time.monotonic() + START_SECONDS
    async with aiohttp.ClientSession(url) as session:
        while child.poll() is None and time.monotonic() < deadline:
            with suppress(aiohttp.ClientError):
                async with session.get("/healthz") as reply:
                    if reply.ok:
                        return True
            await asyncio.sleep(0.01)
    return False
