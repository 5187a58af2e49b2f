"""A versioned SQLite file beside the store, with the store's locking and permissions."""

from pathlib import Path
from typing import ClassVar

from proxy.store.database import StoreBusy, StoreError
from proxy.store.sqlite import Sqlite


class VersionedFile(Sqlite):
    """Opening it creates or upgrades it. A damaged or newer file is a `StoreError`, and is left as it is."""

    noun: ClassVar[str]
    """What messages call it."""
    remedy: ClassVar[str]
    """What to do when it is damaged."""
    migrations: ClassVar[tuple[str, ...]]

    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__(path, timeout)
        try:
            self.migrate()
        except BaseException:
            self.close()
            raise

    def locked(self) -> StoreBusy:
        return StoreBusy(f"the {self.noun} {self.location} is busy. Try again in a moment.")

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"the {self.noun} {self.location} is damaged ({cause}) and was left as it is. {self.remedy}")

    def stored_format(self) -> int:
        [(found, tables)] = self.run(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )
        if found > len(self.migrations):
            raise StoreError(
                f"the {self.noun} {self.location} has format {found}, and this Limpet reads up to "
                f"{len(self.migrations)}. It was left as it is. Upgrade Limpet."
            )
        if tables and not found:
            raise self.damaged("it lacks Limpet's tables")
        return int(found)

    def migrate(self) -> None:
        with self.reading():
            if self.stored_format() == len(self.migrations):
                return
        with self.writing(durable=True):
            for migration in self.migrations[self.stored_format() :]:  # Another process may have got here first.
                for statement in migration.split(";"):
                    self.run(statement)
            self.run(f"PRAGMA user_version = {len(self.migrations)}")
