"""Settings of the interpreter, for a process that does nothing but serve."""

import ctypes
import gc
import platform
import sys

from proxy.logs import configure
from proxy.settings import Settings

_M_ARENA_MAX = -8


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each would keep room for the largest request that it has met."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def prepare_process(settings: Settings) -> None:
    configure(settings)
    sys.setswitchinterval(0.001)  # A thread that plans a large result holds up other streams for this long at a time.
    _share_one_heap()
    gc.set_threshold(5_000)  # Planning makes many short-lived objects, and almost no cycles.
    gc.freeze()  # The collector need never walk the imported modules again.
