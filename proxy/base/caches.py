"""Bounded in-memory caches. Losing an entry costs time, never correctness."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Lru(Generic[K, V]):
    """Drops the least recently stored entries once their weights pass `capacity`. The newest always stays."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def take(self, key: K) -> V | None:
        """Remove an entry, so that the caller alone may change it."""
        with self._lock:
            entry = self._entries.pop(key, None)
            self._weight -= entry[1] if entry else 0
        return entry[0] if entry else None

    def put(self, key: K, value: V, weight: int = 1) -> None:
        with self._lock:
            _, replaced = self._entries.pop(key, (None, 0))
            self._entries[key] = (value, weight)
            self._weight += weight - replaced
            while self._weight > self._capacity and len(self._entries) > 1:
                self._weight -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._weight = 0


class Recent(Generic[K, V]):
    """Keeps what was used lately, in two generations: a hit is one dictionary look-up, with no lock."""

    def __init__(self, capacity: int) -> None:
        self._usual = self._half = self._next_half = capacity // 2
        self._young: dict[K, tuple[V, int]] = {}
        self._old: dict[K, tuple[V, int]] = {}
        self._weight = 0

    def get(self, key: K) -> V | None:
        entry = self._young.get(key)
        if entry is None and (entry := self._old.pop(key, None)):
            self.put(key, *entry)
        return entry[0] if entry else None

    def put(self, key: K, value: V, weight: int = 1) -> None:
        if self._weight >= self._half:
            self._old, self._young, self._weight = self._young, {}, 0
            self._half, self._next_half = self._next_half, self._usual
        self._young[key] = (value, weight)
        self._weight += weight

    def fit(self, weight: int) -> None:
        """Make room, for two generations, for a request that would otherwise push out its own entries."""
        self._half, self._next_half = max(self._half, weight), max(self._next_half, weight)

    def clear(self) -> None:
        self._old, self._young, self._weight = {}, {}, 0
