"""Finds the files under the paths that a user gives, tells their formats apart, and reads them one at a time."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

from bench.transcripts import claude_code, codex, corpus, run_directory
from bench.transcripts.jsonl import read_records
from bench.transcripts.recording import Json, Note, Recording, Report
from proxy.errors import LimpetError

FORMATS = (corpus, claude_code, codex)
SUFFIX = re.compile(r"\.(jsonl?|ndjson)(\.(gz|zst))?$", re.IGNORECASE)
SIDE_FOLDERS = {"tool-results", ".git", "node_modules"}


def find_files(paths: Iterable[Path | str]) -> list[Path]:
    """Each named file, and the JSON files under each named folder, once each. Its manifest stands for a run."""
    found: dict[Path, Path] = {}
    for path in (Path(os.path.expanduser(path)) for path in paths):
        if not path.exists():
            raise LimpetError(f"{path} does not exist. Give a transcript, a rollout, a run directory or their folder.")
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def client_folders() -> list[Path]:
    """Where Claude Code and Codex keep this user's history."""
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
    codex = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    usual = [claude / "projects", codex / "sessions", codex / "archived_sessions"]
    if found := [folder for folder in usual if folder.is_dir()]:
        return found
    raise LimpetError(f"found no history in {usual[0]} or {usual[1]}. Give the path of a transcript or a folder.")


def newest(files: list[Path], count: int | None) -> list[Path]:
    """The `count` files that were written last, in the order given."""
    chosen = set(sorted(files, key=lambda file: -file.stat().st_mtime)[:count])
    return [file for file in files if file in chosen]


def read_recordings(
    paths: Iterable[Path | str],
    on_note: Callable[[Note], None] = lambda note: None,
    on_file: Callable[[Path], None] = lambda path: None,
) -> Iterator[Recording]:
    """Every conversation under `paths`, holding one file in memory at a time.

    `on_note` hears of all that is left out, and `on_file` of each file once its recordings have been yielded.
    """
    seen: set[bytes] = set()
    for path in find_files(paths):
        messages: list[str] = []
        recordings = [_mark_inherited(recording, seen) for recording in _read_file(path, messages.append)]
        fresh = [recording for recording in recordings if recording.inherited < len(recording.requests)]
        if not fresh and any(recording.requests for recording in recordings):
            messages = ["a copy of a conversation that was already read"]
        elif not fresh and not messages:
            messages = ["no request was answered in it"]
        for message in messages:
            on_note(Note(str(path), message, whole_file=not fresh))
        yield from fresh
        on_file(path)


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if run_directory.is_run(Path(parent)):
            folders.clear()
            files = [run_directory.MANIFEST]
        folders[:] = sorted(set(folders) - SIDE_FOLDERS)
        names = (name for name in sorted(files) if SUFFIX.search(name) and not name.endswith(".meta.json"))
        yield from (Path(parent, name) for name in names if Path(parent, name).is_file())


def _read_file(path: Path, report: Report) -> list[Recording]:
    opening: list[Json] = []
    try:
        if path.name == run_directory.MANIFEST and run_directory.is_run(path.parent):
            return list(run_directory.read(path.parent, report))
        records = read_records(path, report)
        for record in records:
            opening.append(record)
            if reader := next((reader for reader in FORMATS if reader.recognises(record)), None):
                return list(reader.read(chain(opening, records), SUFFIX.sub("", path.name), report))
    except OSError as error:
        report(f"could not be read: {error.strerror or error}")
    else:
        report("not a Claude Code transcript, Codex rollout or corpus file" if opening else "empty, or not valid JSON")
    return []


def _mark_inherited(recording: Recording, seen: set[bytes]) -> Recording:
    prints = list(_fingerprints(recording))
    inherited = sum(1 for _ in takewhile(seen.__contains__, prints))
    seen.update(prints)
    return replace(recording, inherited=inherited)


def _fingerprints(recording: Recording) -> Iterator[bytes]:
    """One for each request, over its history and the start of its answer. Copies change session ids and times."""
    digest = hashlib.blake2b(digest_size=12)
    done = 0
    for request in recording.requests:
        digest.update(json.dumps(recording.items[done : request.upto + 1], sort_keys=True).encode())
        done = request.upto + 1
        yield digest.digest()
