"""The default store: one SQLite file in write-ahead mode."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from proxy.base.private import private_file
from proxy.store.database import Database, StoreBusy, StoreError

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_NO_ACCESS = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


class Sqlite(Database):
    types: ClassVar[dict[str, str]] = {"bytes": "BLOB", "compact": "WITHOUT ROWID"}
    page_bytes: ClassVar[int] = 4_096
    """Of a new file."""

    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__(str(path), timeout)
        self._path = path
        with self.reading():
            has_log = _size(path.with_name(path.name + "-wal")) > 0
            if has_log and not _size(path):  # SQLite would discard the log, and start again.
                raise self.damaged("it is empty or missing, but its -wal file is not")
            self._inode = private_file(path).stat().st_ino
            self._connect()

    def _connect(self) -> None:
        self._connection = sqlite3.connect(
            self._path, timeout=self.timeout, isolation_level=None, check_same_thread=False
        )
        try:
            self.stored_format()  # Before anything is written to a file that may not be ours to change.
            self.run(f"PRAGMA page_size = {self.page_bytes}")
            self._use_write_ahead_log()
            self.run("PRAGMA secure_delete = ON")
        except BaseException:
            self._connection.close()
            raise

    @property
    def is_replaced(self) -> bool:
        """Whether someone deleted or moved the file after it was opened."""
        try:
            return self._path.stat().st_ino != self._inode
        except OSError:
            return True

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for this lock itself, and two proxies may be creating the store at once."""
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                self.run("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    def _begin(self, durable: bool) -> None:
        if durable and self.is_replaced:
            raise StoreError(
                f"the store {self.location} was deleted or replaced while in use, so new decisions would be lost. "
                "Put it back if you can, and restart Limpet."
            )
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self._connection.execute("BEGIN IMMEDIATE")

    def _roll_back(self) -> None:
        self._connection.rollback()

    def _explain(self, error: Exception) -> StoreError | None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _BUSY:
            return self.locked()
        if code in _NO_ROOM:
            return StoreBusy(f"cannot write to the store {self.location} ({error}). Free some disk space there.")
        if code in _NO_ACCESS or isinstance(error, OSError):
            return StoreError(
                f"cannot open the store {self.location} ({error}). "
                "Check who owns its folder, or choose another with --state-dir."
            )
        return self.damaged(error) if isinstance(error, sqlite3.Error) else None

    def _tables(self) -> set[str]:
        return {name for (name,) in self.run("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def is_open_elsewhere(self) -> bool:
        with self.reading():
            self._connection.close()  # It would count as another connection.
            try:
                with closing(sqlite3.connect(self._path, timeout=0)) as probe:
                    probe.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            except sqlite3.OperationalError:
                return True
            finally:
                self._connect()
        return False

    def scrub(self) -> None:
        with self.reading():
            self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()
