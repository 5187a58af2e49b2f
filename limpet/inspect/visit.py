"""Finds or starts a server for the dashboard, and a browser to show it."""

import asyncio
import http.client
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing

from limpet.launch.addresses import LOOPBACK, own_limpet_health
from proxy.dashboard import PATH
from proxy.settings import Settings


def proxy_serves_dashboard(settings: Settings, token: str) -> bool:
    """Whether this user's proxy is on the configured port, with the same state folder."""
    if not settings.port or not own_limpet_health(settings.port, settings.token):
        return False
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, settings.port, timeout=3)) as connection:
            connection.request("GET", f"{PATH}api/check", headers={"authorization": f"Bearer {token}"})
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


def open_browser(url: str) -> None:
    """In a process of its own: `webbrowser` waits for some browsers to end, and those need the page served."""
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
    subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


def serve_until_interrupted(settings: Settings, port: int, on_ready: Callable[[int], object]) -> None:
    from proxy.dashboard.alone import serve_alone

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve_alone(settings, port, on_ready, stop)

    asyncio.run(run())
