"""Reads and replaces files that belong to the user."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from proxy.base.private import private_file
from proxy.errors import LimpetError

_OWNER_ONLY = 0o600


def read_text(path: Path) -> str | None:
    """None if there is no such file. Line ends and a byte order mark stay, so that writing gives the same bytes."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeError:
        raise LimpetError(f"{path} is not UTF-8 text. Save it as UTF-8, and try again.") from None


def write_text(path: Path, text: str | None, *, is_secret: bool = False) -> None:
    """Replace the file that `path` leads to in one step, keeping its owner and mode. None deletes it."""
    target = Path(os.path.realpath(path))
    if text is None:
        target.unlink(missing_ok=True)
        return
    partial = private_file(target.with_name(f".{target.name}.{os.urandom(4).hex()}"))
    try:
        with partial.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            before = target.stat()
            partial.chmod(stat.S_IMODE(before.st_mode) & (_OWNER_ONLY if is_secret else ~0))
            with suppress(PermissionError):
                os.chown(partial, before.st_uid, before.st_gid)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Replacing would succeed on a file that its owner, or a tool that generates it, has made read-only."""
    target = Path(os.path.realpath(path))
    folder = next(one for one in target.parents if one.exists())
    if not os.access(folder, os.W_OK) or (target.exists() and not target.stat().st_mode & stat.S_IWUSR):
        raise LimpetError(f"{target} is read-only. Make it writable, or use a launcher, which changes no file.")


def missing_folders(path: Path) -> list[Path]:
    """Those that writing `path` would create, innermost first."""
    return [folder for folder in Path(os.path.realpath(path)).parents if not folder.exists()]


def remove_empty(folders: list[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


class Writes:
    """Writes that stand or fall together."""

    def __init__(self) -> None:
        self._earlier: dict[Path, str | None] = {}
        self._folders: list[Path] = []

    def write(self, path: Path, text: str | None, *, is_secret: bool = False) -> None:
        earlier, folders = read_text(path), missing_folders(path)
        write_text(path, text, is_secret=is_secret)
        self._earlier.setdefault(path, earlier)
        self._folders += folders

    def undo(self) -> None:
        for path, text in reversed(self._earlier.items()):
            write_text(path, text)
        remove_empty(self._folders)


@contextmanager
def all_or_nothing() -> Iterator[Writes]:
    writes = Writes()
    try:
        yield writes
    except BaseException:
        writes.undo()
        raise
