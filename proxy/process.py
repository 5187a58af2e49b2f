"""Settings of the interpreter, for a process that does nothing but serve."""

import gc
import sys

from proxy.logs import configure
from proxy.settings import Settings


def prepare_process(settings: Settings) -> None:
    configure(settings)
    sys.setswitchinterval(0.001)  # A thread that plans a large result holds up other streams for this long at a time.
    gc.freeze()  # The collector need never walk the imported modules again.
