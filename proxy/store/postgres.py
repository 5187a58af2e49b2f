"""A store in PostgreSQL, for conversations that move between machines."""

from collections.abc import Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

import psycopg

from proxy.store.database import Database, StoreBusy, StoreError

_WRITERS_LOCK = int.from_bytes(b"limpet")
_OUR_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename IN ({})"
_OTHER_SESSIONS = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    " AND usename IS NOT NULL"  # The server's own workers have no user.
)


class Postgres(Database):
    types: ClassVar[dict[str, str]] = {"bytes": "BYTEA", "compact": ""}

    def __init__(self, url: str, timeout: float) -> None:
        parts = urlsplit(url)
        super().__init__(f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}", timeout)
        self._url = url
        self._in_transaction = False
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # Its message would quote the password.
            raise StoreError("the store's URL is not valid. Percent-encode any special characters in it.") from None
        with self.reading():
            self._connection = self._connect()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self._url, autocommit=True, connect_timeout=max(2, round(self.timeout)))
        connection.execute("SELECT set_config('lock_timeout', %s, false)", [f"{round(self.timeout * 1000)}ms"])
        return connection

    def _execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        statement = sql.replace("%", "%%").replace("?", "%s")
        try:
            cursor = self._connection.execute(statement, parameters)
        except psycopg.OperationalError:
            if self._in_transaction or not self._connection.closed:
                raise
            self._connection = self._connect()  # The server was restarted since the last statement.
            cursor = self._connection.execute(statement, parameters)
        self._in_transaction = self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
        return cursor.fetchall() if cursor.description else []

    def _begin(self, durable: bool) -> None:
        self.run("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.run(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})" if durable else "SET LOCAL synchronous_commit = off")

    def _roll_back(self) -> None:
        self._in_transaction = False
        if not self._connection.closed:
            self._connection.execute("ROLLBACK")

    def _explain(self, error: Exception) -> StoreError | None:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return self.locked()
        cause = str(error).partition("\n")[0]
        if isinstance(error, psycopg.OperationalError):
            return StoreBusy(f"cannot use the store {self.location} ({cause}). Check the server and the URL.")
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return StoreError(f"cannot use the store {self.location} ({cause}). Grant its user CREATE on the schema.")
        return self.damaged(cause) if isinstance(error, psycopg.Error) else None

    def _tables(self) -> set[str]:
        return {name for (name,) in self.run_for(_OUR_TABLES, ["meta", "decisions", "requests"])}

    def is_open_elsewhere(self) -> bool:
        with self.reading():
            return bool(self.run(_OTHER_SESSIONS))

    def scrub(self) -> None:
        with self.reading():
            self.run("VACUUM decisions")

    def close(self) -> None:
        with self._lock:
            self._connection.close()
