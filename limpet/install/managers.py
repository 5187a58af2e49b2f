"""The two service managers, which start the supervisor and bring it back."""

import os
import plistlib
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import platformdirs

from limpet.install.files import remove_empty
from limpet.install.supervisor import BACKLOG
from proxy.errors import LimpetError

IS_MAC = sys.platform == "darwin"
_COMMAND_SECONDS = 120


class Manager(ABC):
    name: ClassVar[str]

    @abstractmethod
    def check(self) -> None:
        """Raise `LimpetError` if it does not run for this user."""

    @abstractmethod
    def files(self, command: Sequence[str], host: str, port: int, stop_seconds: int) -> dict[Path, str]: ...

    @abstractmethod
    def start(self) -> None:
        """Start it now and at every login. A running service is left running."""

    @abstractmethod
    def stop(self) -> None:
        """Stop it now and for good, if it runs."""

    @abstractmethod
    def log_command(self) -> str: ...

    def forget(self) -> None:
        """Its files have been removed."""
        return


def _run(*command: str, check: bool = True) -> bool:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LimpetError(f"`{' '.join(command)}` failed: {error}") from error
    if check and done.returncode:
        raise LimpetError(f"`{' '.join(command)}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.returncode == 0


def _no_manager(cause: str) -> LimpetError:
    return LimpetError(
        f"{cause}, so there is nowhere to put a service. "
        "Keep `limpet serve` running by other means and add --no-service, or use a launcher such as `limpet claude`."
    )


def _unit_word(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(special, escaped)
    return f'"{word}"'


_SOCKET_UNIT = """\
# Written by `limpet install`, which overwrites it. `limpet uninstall` removes it.
[Unit]
Description=Limpet's port

[Socket]
ListenStream={host}:{port}
Backlog={backlog}

[Install]
WantedBy=sockets.target
"""
_SERVICE_UNIT = """\
# Written by `limpet install`, which overwrites it. For changes of your own, run `systemctl --user edit limpet`.
[Unit]
Description=Limpet
Requires=limpet.socket
After=limpet.socket

[Service]
# The colon turns off the expansion of variables.
ExecStart=:{command}
ExecReload=/bin/sh -c 'kill -HUP $MAINPID'
Restart=on-failure
RestartSec=1
KillMode=mixed
TimeoutStopSec={stop_seconds}
UMask=0077
"""


class Systemd(Manager):
    """It holds the port from login on, and starts the service at the first connection."""

    name = "systemd"

    def __init__(self) -> None:
        self._folder = platformdirs.user_config_path() / "systemd/user"

    def _control(self, *words: str, check: bool = True) -> bool:
        return _run("systemctl", "--user", *words, check=check)

    def check(self) -> None:
        if not shutil.which("systemctl") or not self._control("show", "--property=Version", check=False):
            raise _no_manager("no systemd user manager answers here")

    def files(self, command: Sequence[str], host: str, port: int, stop_seconds: int) -> dict[Path, str]:
        words = " ".join(map(_unit_word, command))
        return {
            self._folder / "limpet.socket": _SOCKET_UNIT.format(host=host, port=port, backlog=BACKLOG),
            self._folder / "limpet.service": _SERVICE_UNIT.format(command=words, stop_seconds=stop_seconds),
        }

    def start(self) -> None:
        self._control("daemon-reload")
        self._control("reset-failed", "limpet.socket", "limpet.service", check=False)
        self._control("enable", "--now", "limpet.socket")

    def stop(self) -> None:
        wanted = self._folder / "sockets.target.wants"
        (wanted / "limpet.socket").unlink(missing_ok=True)  # As `disable` would, but with no need of a manager.
        remove_empty([wanted])
        self._control("stop", "limpet.socket", "limpet.service", check=False)

    def forget(self) -> None:
        self._control("daemon-reload", check=False)

    def log_command(self) -> str:
        return "journalctl --user -u limpet"


class Launchd(Manager):
    """It starts the service at login and whenever that ends."""

    name = "launchd"
    _LABEL = "local.limpet"

    def __init__(self) -> None:
        self._file = Path.home() / f"Library/LaunchAgents/{self._LABEL}.plist"
        self._log = Path.home() / "Library/Logs/limpet.log"
        self._domain = f"gui/{os.getuid()}"

    def check(self) -> None:
        if not _run("launchctl", "print", self._domain, check=False):
            raise _no_manager("you are not logged in at this Mac's screen")

    def files(self, command: Sequence[str], host: str, port: int, stop_seconds: int) -> dict[Path, str]:
        agent = {
            "Label": self._LABEL,
            "ProgramArguments": list(command),
            "RunAtLoad": True,
            "KeepAlive": True,
            "ProcessType": "Interactive",  # Else macOS throttles it as background work.
            "ExitTimeOut": stop_seconds,
            "Umask": 0o077,
            "StandardErrorPath": str(self._log),
        }
        return {self._file: plistlib.dumps(agent).decode()}

    def start(self) -> None:
        if not _run("launchctl", "print", f"{self._domain}/{self._LABEL}", check=False):
            _run("launchctl", "bootstrap", self._domain, str(self._file))

    def stop(self) -> None:
        _run("launchctl", "bootout", f"{self._domain}/{self._LABEL}", check=False)

    def log_command(self) -> str:
        return f"tail {self._log}"


def this_systems_manager() -> Manager:
    return Launchd() if IS_MAC else Systemd()
