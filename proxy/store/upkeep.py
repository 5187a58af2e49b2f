"""The only code that removes decisions."""

from collections.abc import Collection
from dataclasses import dataclass

from proxy.store.database import Database


@dataclass(frozen=True, slots=True)
class Removal:
    conversations: list[str]
    decisions: int
    decisions_with_edits: int
    """Without these, resuming a conversation rewrites its cache and loses its earlier reasoning."""


class Upkeep:
    def __init__(self, database: Database) -> None:
        self._db = database

    def forget(self, conversations: Collection[str], *, dry_run: bool = False) -> Removal:
        """Remove conversations, and those of their decisions that no other conversation carries."""
        with self._db.writing(durable=True):
            keys = self._db.run_for("SELECT key FROM carried WHERE conversation IN ({})", conversations)
            keys += self._db.run_for("SELECT key FROM decisions WHERE conversation IN ({})", conversations)
            keys += self._db.run_for("SELECT anchor FROM marks WHERE conversation IN ({})", conversations)
            removal = self._remove(set(conversations), {key for (key,) in keys}, dry_run)
        return self._scrubbed(removal, dry_run)

    def collect(self, idle_since: float, *, dry_run: bool = False) -> Removal:
        """Remove what no request has used since the time `idle_since`."""
        with self._db.writing(durable=True):
            idle = self._db.run("SELECT id FROM conversations WHERE last_seen < ?", idle_since)
            keys = self._db.run("SELECT key FROM decisions WHERE created_at < ?", idle_since)
            keys += self._db.run("SELECT anchor FROM marks WHERE created_at < ?", idle_since)
            removal = self._remove({name for (name,) in idle}, {key for (key,) in keys}, dry_run)
            if not dry_run:
                self._db.run("DELETE FROM requests WHERE conversation IS NULL AND at < ?", idle_since)
        return self._scrubbed(removal, dry_run)

    def _remove(self, conversations: set[str], keys: set[str], dry_run: bool) -> Removal:
        db = self._db
        keys -= {
            key for carrier, key in db.run("SELECT conversation, key FROM carried") if carrier not in conversations
        }
        has_edits = db.run_for("""SELECT substr(body, 1, 8) = '{{"edits"' FROM decisions WHERE key IN ({})""", keys)
        if not dry_run:
            db.run_for("DELETE FROM decisions WHERE key IN ({})", keys)
            db.run_for("DELETE FROM marks WHERE anchor IN ({})", keys)
            db.run_for(
                "DELETE FROM links WHERE request IN (SELECT id FROM requests WHERE conversation IN ({}))", conversations
            )
            for table in ("carried", "requests", "judge_rounds"):
                db.run_for(f"DELETE FROM {table} WHERE conversation IN ({{}})", conversations)
            db.run_for("DELETE FROM pauses WHERE scope = 'conversation' AND name IN ({})", conversations)
            db.run_for("DELETE FROM conversations WHERE id IN ({})", conversations)
            db.run("UPDATE meta SET value = value + 1 WHERE name = 'generation'")
        return Removal(sorted(conversations), len(has_edits), sum(edited for (edited,) in has_edits))

    def _scrubbed(self, removal: Removal, dry_run: bool) -> Removal:
        if not dry_run:
            self._db.scrub()
        return removal
