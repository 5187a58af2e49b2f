"""Writing a backup: a ZIP file of the state folder's databases, with a manifest."""

import json
import os
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from proxy.archive import ARCHIVE_FILE
from proxy.backup import folder, server
from proxy.base.private import private_file
from proxy.errors import LimpetError
from proxy.settings import Settings
from proxy.store import STORE_FILE, StoreError, open_store
from proxy.version import __version__

MANIFEST = "limpet-backup.json"
FORMAT = 1


def back_up(settings: Settings, path: Path, *, with_archive: bool) -> folder.Contents:
    """`path` appears, or is replaced, only once the whole backup has been checked and is on disk."""
    if not path.parent.is_dir():
        raise LimpetError(f"there is no folder {path.parent}. Make it, or name another file.")
    if path.parent.resolve() == settings.state_dir.resolve() and path.name.startswith(folder.NAMES):
        raise LimpetError(f"{path} is one of Limpet's own files. Name another.")
    with TemporaryDirectory(prefix=".limpet-backup-", dir=path.parent) as name:
        staging = Path(name)
        _gather(settings, staging, with_archive)
        try:
            contents = folder.check(staging, settings.store_timeout_seconds)
        except StoreError as error:
            raise StoreError(f"no backup was made: {error}".replace(name, str(settings.state_dir))) from error
        if not contents:
            raise LimpetError(f"there is nothing to back up in {settings.state_dir}. Name another with --state-dir.")
        _pack(staging, packed := private_file(staging / "packed"))
        packed.replace(path)
    return contents


def _gather(settings: Settings, staging: Path, with_archive: bool) -> None:
    names = set(folder.NAMES) if with_archive else set(folder.NAMES) - {ARCHIVE_FILE}
    if settings.store:
        names.remove(STORE_FILE)
        with open_store(settings) as store:
            server.download(store.database, staging / STORE_FILE)
    folder.gather(settings.state_dir, staging, names, settings.store_timeout_seconds)


def _pack(staging: Path, path: Path) -> None:
    names = [name for name in folder.NAMES if (staging / name).exists()]
    manifest = {"format": FORMAT, "version": __version__, "created": time.time(), "files": names}
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as packed:
            packed.writestr(MANIFEST, json.dumps(manifest))
            for name in names:
                packed.write(staging / name, name)
        file.flush()
        os.fsync(file.fileno())
