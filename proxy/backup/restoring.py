"""Putting a backup in place: check it, make sure that nothing is running, and keep what it replaces."""

import fcntl
import json
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from proxy.archive.erasures import ERASURES_FILE
from proxy.backup import folder, server
from proxy.backup.saving import FORMAT, MANIFEST
from proxy.base.private import private_file, private_folder
from proxy.errors import LimpetError
from proxy.settings import Settings
from proxy.store import STORE_FILE, StoreError, open_store
from proxy.store.sqlite import is_in_use
from proxy.store.wal import keep_trying, try_lock

_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
_CLOSING_SECONDS = 0.5
"""A program that has just been stopped may need a moment to let go."""


@dataclass(frozen=True, slots=True)
class Restored:
    contents: folder.Contents
    replaced: Path | None
    """The folder that holds what was there before. Restoring from it undoes this restore."""


def restore(settings: Settings, source: Path) -> Restored:
    """`source` is a backup file, or a folder laid out like the state folder. What it lacks is left alone."""
    home = private_folder(settings.state_dir)
    with TemporaryDirectory(prefix=".restoring-", dir=home) as name:
        staging = Path(name)
        contents = _stage(source, staging, settings.store_timeout_seconds)
        with _alone_in(home):
            kept = Path(mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=home))
            try:
                if settings.store and (staging / STORE_FILE).exists():
                    _replace_on_server(settings, staging / STORE_FILE, kept)
                _replace_files(staging, home, kept)
            finally:
                if not any(kept.iterdir()):
                    kept.rmdir()
    return Restored(contents, kept if kept.exists() else None)


def _stage(source: Path, staging: Path, timeout: float) -> folder.Contents:
    try:
        if source.is_dir():
            folder.gather(source, staging, folder.NAMES, timeout)
        else:
            _unpack(source, staging)
        contents = folder.check(staging, timeout)
    except StoreError as error:
        cause = str(error).partition(" and was left")[0].replace(f"{staging}{os.sep}", "").rstrip(".")
        raise LimpetError(f"nothing was restored from {source}: {cause}.") from error
    if not contents:
        raise LimpetError(f"{source} holds no decisions, notes or archive, so nothing was restored.")
    return contents


def _unpack(source: Path, staging: Path) -> None:
    """Only Limpet's own file names are taken from it. Reading a member checks its CRC."""
    with source.open("rb") as file:
        try:
            packed = zipfile.ZipFile(file)
            manifest = json.loads(packed.read(MANIFEST))
            if manifest["format"] > FORMAT:
                raise LimpetError(f"{source} was made by a newer Limpet, so nothing was restored. Upgrade Limpet.")
            for name in (name for name in folder.NAMES if name in manifest["files"]):
                with packed.open(name) as member, private_file(staging / name).open("wb") as copy:
                    shutil.copyfileobj(member, copy)
                if name != ERASURES_FILE and not (staging / name).stat().st_size:
                    raise ValueError(f"its {name} is empty")
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise LimpetError(
                f"{source} is damaged, or was not made by `limpet backup` ({error}). Nothing was restored."
            ) from error


def _in_use(place: object) -> LimpetError:
    return LimpetError(
        f"{place} is in use, so nothing was restored. Stop Limpet's proxies (a service too), its dashboard, and any "
        "client that has its memory tools, then try again."
    )


@contextmanager
def _alone_in(home: Path) -> Iterator[None]:
    """Whatever has one of the databases open shares a lock on their folder, and none can be opened without it."""
    descriptor = os.open(home, os.O_RDONLY)
    try:
        if not keep_trying(lambda: try_lock(descriptor, fcntl.LOCK_EX), _CLOSING_SECONDS):
            raise _in_use(home)
        if any(is_in_use(home / name) for name in folder.NAMES if name != ERASURES_FILE):  # Release 0.1 takes no lock.
            raise _in_use(home)
        yield
    finally:
        os.close(descriptor)


def _replace_on_server(settings: Settings, staged: Path, kept: Path) -> None:
    with open_store(settings) as store:
        database = store.database
        if not keep_trying(lambda: not database.is_open_elsewhere(), _CLOSING_SECONDS):
            raise _in_use(database.location)
        server.download(database, kept / STORE_FILE)
        server.upload(staged, database)
    staged.unlink()


def _replace_files(staging: Path, home: Path, kept: Path) -> None:
    """All or none. The list of what the user erased only grows, so that later deletions stay in force."""
    if (erased := staging / ERASURES_FILE).exists():
        with private_file(home / ERASURES_FILE).open("r+b") as ours:
            known = set(ours.read().split(b"\n"))
            ours.writelines(b"\n%s\n" % line for line in erased.read_bytes().split(b"\n") if line not in known)
        erased.unlink()
    with ExitStack() as undo:
        for name in (name for name in folder.NAMES if (staging / name).exists()):
            with (staging / name).open("rb") as staged:
                os.fsync(staged.fileno())
            moves = [(home / f"{name}{suffix}", kept / f"{name}{suffix}") for suffix in _SQLITE_SUFFIXES]
            for old, new in [*moves, (staging / name, home / name)]:
                if old.exists():
                    old.rename(new)
                    undo.callback(new.rename, old)
        undo.pop_all()
