"""A `limpet serve` process that can be killed and started again on the same store."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from bench.load.speed.processes import MEGABYTE, START_SECONDS, USER_SETTINGS
from proxy.errors import CheckFailed

LIMPET = (sys.executable, "-P", "-m", "limpet")


class Victim:
    """Each start takes a free port, so that no request goes to one that another program may have taken since."""

    def __init__(self, folder: Path, upstream: str, command: Sequence[str] = LIMPET) -> None:
        self.state_dir = folder / "state"
        self._log = folder / "log"
        (config := folder / "config.toml").touch()
        places = ["--state-dir", str(self.state_dir), "--config", str(config), "--upstream", upstream]
        self._command = [*command, "serve", "--port", "0", "--gate-tokens", "0", *places]
        self._process: asyncio.subprocess.Process | None = None
        self._url = ""
        self._is_up = asyncio.Event()
        self.starts = 0

    async def url(self) -> str:
        while not self._is_up.is_set():
            await self._is_up.wait()
        return self._url

    def is_same(self, starts: int) -> bool:
        """Whether the process that was up at that count of `starts` is still meant to be."""
        return self._is_up.is_set() and self.starts == starts

    async def start(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not USER_SETTINGS.fullmatch(name)}
        with self._log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                env=environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        assert self._process.stdout
        try:
            announcement = await asyncio.wait_for(self._process.stdout.readline(), START_SECONDS)
        except TimeoutError:
            announcement = b""
        if not announcement:
            raise CheckFailed(f"Limpet did not start: {self._log.read_text(errors='replace')[-2_000:]}")
        self._url = announcement.decode().split()[-1]
        self.starts += 1
        self._is_up.set()

    async def kill(self) -> None:
        self._is_up.clear()
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()

    def resident_mb(self) -> float:
        assert self._process
        return psutil.Process(self._process.pid).memory_info().rss / MEGABYTE

    def logged_errors(self) -> list[str]:
        with self._log.open(errors="replace") as log:
            return [line.strip() for line in log if " ERROR " in line]
