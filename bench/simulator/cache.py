"""The prompt cache's entries and lifetimes. Each dialect decides where entries are read and written."""

import time
from collections import OrderedDict
from collections.abc import Callable

_MAX_ENTRIES = 50_000


class Clock:
    def __init__(self, source: Callable[[], float] = time.monotonic) -> None:
        self._source = source
        self._offset = 0.0

    def now(self) -> float:
        return self._source() + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += seconds


class PromptCache:
    """Keyed by prefix digest. The least recently used entries go first, so a long soak has flat memory."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def holds(self, prefix: str) -> bool:
        return prefix in self._entries and self._entries[prefix][0] > self._clock.now()

    def read(self, prefix: str) -> bool:
        """Whether the entry is alive. A hit renews it."""
        if not self.holds(prefix):
            return False
        self.write(prefix, self._entries[prefix][1])
        return True

    def write(self, prefix: str, lifetime: float) -> None:
        self._entries[prefix] = (self._clock.now() + lifetime, lifetime)
        self._entries.move_to_end(prefix)
        if len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)
