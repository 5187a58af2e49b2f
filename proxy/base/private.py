"""Files and folders that only their owner can read."""

import os
from pathlib import Path


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def private_file(path: Path) -> Path:
    """Create `path` if it is missing. An existing file is not opened: closing it would drop SQLite's locks on it."""
    private_folder(path.parent)
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        if path.is_file() and path.stat().st_mode & 0o077:
            path.chmod(0o600)
    return path


def write_private(path: Path, data: bytes) -> None:
    """A reader sees the whole file or none of it."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        private_file(partial).write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
