"""The verdict cache. It may evict, fail or be deleted: the cost is another call to the judge."""

import asyncio
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import diskcache

log = logging.getLogger(__name__)
T = TypeVar("T")


class _BytesOnly(diskcache.Disk):  # type: ignore[misc]
    """diskcache unpickles whatever its folder holds (CVE-2025-69872). This stores and loads only inline bytes."""

    def get(self, key: Any, raw: bool) -> Any:
        if not raw:
            raise ValueError("refusing a pickled key")
        return key

    def store(self, value: bytes, read: bool, key: Any = None) -> tuple[int, int, None, bytes]:
        if not isinstance(value, bytes):
            raise TypeError("only bytes are cached")
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes | None:
        return value if mode == diskcache.core.MODE_RAW and isinstance(value, bytes) else None


class VerdictCache:
    """Holds JSON under digests, so no conversation text. diskcache connects once a thread, hence one thread."""

    def __init__(self, folder: Path | None, size_mb: int) -> None:
        self._folder = folder if size_mb else None
        self._size_mb = size_mb
        self._cache: Any = None
        self._thread = ThreadPoolExecutor(1, "verdict-cache")
        self._has_warned = False

    async def get(self, key: str) -> object:
        return await self._use(lambda cache: json.loads(cache.get(key) or b"null"))

    async def put(self, key: str, value: object) -> None:
        await self._use(lambda cache: cache.set(key, json.dumps(value).encode()))

    async def close(self) -> None:
        if self._cache is not None:
            await self._use(lambda cache: cache.close())
        self._folder = None
        self._thread.shutdown(wait=False)

    async def _use(self, action: Callable[[Any], T]) -> T | None:
        if (folder := self._folder) is None:
            return None
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, lambda: action(self._open(folder)))
        except Exception as error:
            if not self._has_warned:
                log.warning(
                    "the verdict cache is not working (%s). It is safe to delete %s", type(error).__name__, folder
                )
            self._has_warned = True
            return None

    def _open(self, folder: Path) -> Any:
        if self._cache is None:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / diskcache.core.DBNAME).touch(mode=0o600)
            self._cache = diskcache.Cache(folder, timeout=0.1, disk=_BytesOnly, size_limit=self._size_mb << 20)
        return self._cache
