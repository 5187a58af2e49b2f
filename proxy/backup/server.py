"""Copying a store between a PostgreSQL server and an SQLite file, which is the form that a backup holds."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from proxy.store.database import Database
from proxy.store.sqlite import Sqlite

if TYPE_CHECKING:
    from proxy.store.postgres import Postgres

_MOST_PARAMETERS = 999
"""In one statement, for SQLite before 3.32."""


def _tables(file: Sqlite) -> dict[str, list[str]]:
    """Limpet's tables and their columns. The server's schema may also hold tables that are not Limpet's."""
    names = file.run("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    return {name: [row[0] for row in file.run("SELECT name FROM pragma_table_info(?)", name)] for (name,) in names}


def _insert(database: Database, table: str, columns: list[str], rows: Sequence[Any]) -> None:
    slots, step = f"({', '.join('?' * len(columns))})", _MOST_PARAMETERS // len(columns)
    for batch in (rows[start : start + step] for start in range(0, len(rows), step)):
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {', '.join([slots] * len(batch))}"
        database.run(statement, *(value for row in batch for value in row))


def download(server: Database, path: Path) -> None:
    with closing(Sqlite(path, server.timeout)) as file, file.writing(durable=True):
        tables = list(_tables(file).items())
        file.run("DELETE FROM meta")
        queries = [f"SELECT {', '.join(columns)} FROM {table}" for table, columns in tables]
        for index, rows in cast("Postgres", server).snapshot(queries):
            _insert(file, *tables[index], rows)


def upload(path: Path, server: Database) -> None:
    """Replace all that the server's store holds, in one transaction."""
    with closing(Sqlite(path, server.timeout)) as file:
        file.migrate()
        with file.reading():
            tables = _tables(file)
        with server.writing(durable=True):
            for table, columns in tables.items():
                server.run(f"DELETE FROM {table}")
                for rows in file.pages(f"SELECT {', '.join(columns)} FROM {table}"):
                    _insert(server, table, columns, rows)
