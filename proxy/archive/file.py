"""A versioned SQLite file beside the store, with the store's locking and permissions."""

from pathlib import Path

from proxy.store.database import StoreBusy
from proxy.store.sqlite import Sqlite


class VersionedFile(Sqlite):
    """Opening it creates or upgrades it. A damaged or newer file is a `StoreError`, and is left as it is.

    A subclass gives its own `noun`, `remedy` and `migrations`.
    """

    counts_commits = False

    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__(path, timeout)
        try:
            self.migrate()
        except BaseException:
            self.close()
            raise

    def locked(self) -> StoreBusy:
        return StoreBusy(f"the {self.noun} {self.location} is busy. Try again in a moment.")

    def stored_format(self) -> int:
        [(found, tables)] = self.run(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )
        self.check_format(found)
        if tables and not found:
            raise self.damaged("it lacks Limpet's tables")
        return int(found)

    def _record_format(self, number: int) -> None:
        self.run(f"PRAGMA user_version = {number}")
