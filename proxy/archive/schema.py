"""The archive's tables, as numbered migrations. A released migration never changes: add another."""

_FORMAT_1 = """
CREATE TABLE meta (name TEXT PRIMARY KEY, value REAL NOT NULL);
INSERT INTO meta VALUES ('expired_at', 0);

CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT, hash TEXT NOT NULL, project TEXT NOT NULL, kind TEXT NOT NULL,
    tool TEXT NOT NULL, first_seen REAL NOT NULL, chars INTEGER NOT NULL, UNIQUE (hash, project)
);
CREATE INDEX records_by_project ON records (project, kind);
CREATE TABLE bodies (record INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE VIRTUAL TABLE search USING fts5(text, scope, content = '', tokenize = 'porter unicode61 remove_diacritics 2');
-- Each word is looked up in every segment of the index, so they are merged early.
INSERT INTO search (search, rank) VALUES ('automerge', 2);

CREATE TABLE conversations (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, client TEXT NOT NULL, session TEXT, started REAL NOT NULL,
    last_seen REAL NOT NULL, reached TEXT NOT NULL
);

CREATE TABLE appearances (
    id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, record INTEGER NOT NULL, at REAL NOT NULL,
    call_id TEXT NOT NULL, place TEXT NOT NULL, UNIQUE (place, conversation)
);
CREATE INDEX appearances_by_conversation ON appearances (conversation);
CREATE INDEX appearances_by_record ON appearances (record);

CREATE TABLE tombstones (project TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (project, digest)) WITHOUT ROWID
"""

MIGRATIONS = (_FORMAT_1,)
