"""Taking things out of the archive: because the user asked, or by age and size."""

import json
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress

from proxy.archive.file import VersionedFile
from proxy.archive.records import indexed_scope, indexed_text, unpack

DAY = 86_400
_SHRINK_TO = 0.8
"""Of the size cap. Each purge rewrites the index, so it makes room for a good while."""


class Removal:
    """When a method returns, the text that it removed is in no table, index or free page."""

    def __init__(self, database: VersionedFile) -> None:
        self._db = database

    def records(self, ids: Collection[int]) -> int:
        """Delete records for good: their project never archives the same text again. Returns how many existed."""
        db = self._db
        with db.writing(durable=True):
            for record in ids:
                db.run("INSERT OR IGNORE INTO tombstones SELECT project, hash FROM records WHERE id = ?", record)
                db.run("DELETE FROM appearances WHERE record = ?", record)
            removed = self._drop_unused(ids)
        return self._purged(removed)

    def conversations(self, ids: Collection[str], *, for_good: bool = True) -> int:
        """Delete conversations, and the records that no other holds. Returns how many records went.

        With `for_good`, a client that sends this history again does not bring it back.
        """
        db = self._db
        with db.writing(durable=True):
            if for_good:
                db.run_for(
                    "INSERT OR IGNORE INTO tombstones SELECT project, place FROM appearances"
                    " JOIN records ON records.id = record WHERE conversation IN ({})",
                    ids,
                )
            held = db.run_for("SELECT record FROM appearances WHERE conversation IN ({})", ids)
            db.run_for("DELETE FROM appearances WHERE conversation IN ({})", ids)
            db.run_for("DELETE FROM conversations WHERE id IN ({})", ids)
            removed = self._drop_unused({record for (record,) in held})
        return self._purged(removed)

    def count_own_records(self, conversations: Collection[str]) -> int:
        """How many records deleting these conversations would take."""
        chosen = "(SELECT value FROM json_each(?1))"
        with self._db.reading():
            [(number,)] = self._db.run(
                f"SELECT count(DISTINCT record) FROM appearances own WHERE conversation IN {chosen} AND NOT EXISTS"
                f" (SELECT 1 FROM appearances WHERE record = own.record AND conversation NOT IN {chosen})",
                json.dumps(list(conversations)),
            )
        return int(number)

    def idle(self, since: float) -> int:
        """Delete the conversations that were last seen before `since`. Resuming one archives it again."""
        with self._db.reading():
            idle = self._db.run("SELECT id FROM conversations WHERE last_seen < ?", since)
        return self.conversations([name for (name,) in idle], for_good=False)

    def keep_within(self, days: int, max_bytes: int, now: float) -> None:
        """Cheap when there is nothing to do. Age is checked once a day.

        A clock that has leapt ahead may be wrong, so each check trusts it only for a day beyond the check before.
        """
        db = self._db
        with db.reading():
            [(expired_at,)] = db.run("SELECT value FROM meta WHERE name = 'expired_at'")
        if abs(now - expired_at) >= DAY:
            self.idle(min(now, (expired_at or now) + DAY) - days * DAY)
            with db.writing(durable=False):
                db.run("UPDATE meta SET value = ? WHERE name = 'expired_at'", now)
        while (used := self.used_bytes()) > max_bytes and self._drop_oldest(1 - _SHRINK_TO * max_bytes / used):
            pass

    def used_bytes(self) -> int:
        """The file's size, less the free pages that new records will fill."""
        with self._db.reading():
            pages, free, size = (
                self._db.run(f"PRAGMA {n}")[0][0] for n in ("page_count", "freelist_count", "page_size")
            )
        return int((pages - free) * size)

    def _drop_oldest(self, share: float) -> int:
        """Remove `share` of the text, starting with what was used longest ago."""
        db = self._db
        with db.writing(durable=False):
            [(total,)] = db.run("SELECT total(chars) FROM records")
            oldest = db.run(
                "SELECT id FROM (SELECT id, sum(chars) OVER (ORDER BY used, id) - chars AS before FROM ("
                " SELECT records.id, chars, max(last_seen) AS used FROM records JOIN appearances ON record = records.id"
                " JOIN conversations ON conversations.id = conversation GROUP BY records.id)) WHERE before <= ?",
                total * share,
            )
            for (record,) in oldest:
                db.run("DELETE FROM appearances WHERE record = ?", record)
            removed = self._drop_unused(record for (record,) in oldest)
        return self._purged(removed)

    def _drop_unused(self, ids: Iterable[int]) -> int:
        run, removed = self._db.run, 0
        for record in ids:
            if run("SELECT 1 FROM appearances WHERE record = ? LIMIT 1", record):
                continue
            scopes = run("SELECT project, kind FROM records WHERE id = ?", record)
            for (body,) in run("SELECT body FROM bodies WHERE record = ?", record):
                with suppress(zlib.error, ValueError, TypeError):  # A damaged record must not make the rest stay.
                    indexed = (indexed_text(unpack(body)), indexed_scope(*scopes[0]))
                    run("INSERT INTO search (search, rowid, text, scope) VALUES ('delete', ?, ?, ?)", record, *indexed)
            run("DELETE FROM records WHERE id = ?", record)
            run("DELETE FROM bodies WHERE record = ?", record)
            removed += len(scopes)
        return removed

    def _purged(self, removed: int) -> int:
        """The index only notes a deletion, words and all, until its segments are merged."""
        if removed:
            with self._db.writing(durable=True):
                self._db.run("INSERT INTO search (search) VALUES ('optimize')")
            self._db.scrub()
        return removed
