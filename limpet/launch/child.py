"""Runs the client as if the shell had: same terminal, descriptors, signals and exit status."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from proxy.errors import LimpetError

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_STOPPING = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_FORWARDED = {*_FROM_KEYBOARD, *_STOPPING, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
_DUMP_NO_CORE = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, signal.SIGUSR1, signal.SIGUSR2)


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []
    stops: list[int] = []

    def forward(number: int, _: object) -> None:
        if number in _STOPPING:
            stops.append(number)
        if child is None:
            early.append(number)
        # The terminal signals the whole process group, and a second Ctrl-C tells a client to quit.
        elif child.returncode is None and not (number in _FROM_KEYBOARD and _is_in_foreground()):
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    # A signal that is ignored, as under nohup, stays so and is inherited so.
    heeded = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, forward) for number in heeded}
    try:
        try:
            child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise LimpetError(f"cannot run {command[0]}: {error.strerror}") from error
        for number in early:
            os.kill(child.pid, number)
        child.returncode = _wait(child.pid, stops)
        return child.returncode
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _wait(pid: int, stops: list[int]) -> int:
    """The shell watches this process, which stops only after the client has: else one Ctrl-Z could stop it twice."""
    status = os.waitpid(pid, os.WUNTRACED)[1]
    while os.WIFSTOPPED(status):
        # A client in raw mode reads Ctrl-Z as a key and may stop only itself.
        is_job_stopping = bool(stops) or _is_in_foreground()
        stops.clear()
        status = _stop_with(pid) if is_job_stopping else os.waitpid(pid, os.WUNTRACED)[1]
    return os.waitstatus_to_exitcode(status)


def _stop_with(pid: int) -> int:
    """Stop until the job is continued, and return the status of the client's next stop or of its end."""
    # SIGTSTP would need its handler taken away for a moment, in which another Ctrl-Z would be lost or counted twice.
    signal.raise_signal(signal.SIGSTOP)
    changed, status = os.waitpid(pid, os.WUNTRACED | os.WCONTINUED | os.WNOHANG)
    if changed and not os.WIFCONTINUED(status):
        return status
    # A shell continues the whole job. Continuing the client again would undo a Ctrl-Z that has been typed since.
    if not changed:
        os.kill(pid, signal.SIGCONT)
    return os.waitpid(pid, os.WUNTRACED)[1]


def exit_like(status: int) -> NoReturn:
    """A shell breaks out of a loop only if the command died of the interrupt, so die of the child's signal."""
    if -status in _DUMP_NO_CORE:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
