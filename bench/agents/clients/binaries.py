"""Finds the pinned clients. PATH is never searched: a client there is the user's own, of an unknown version."""

import os
from pathlib import Path

from proxy.errors import LimpetError

_INSTALLED = Path(".clients/node_modules/.bin")
_CHECKOUT = Path(__file__).resolve().parents[3]


class ClientMissing(LimpetError):
    pass


def find_client(name: str, clients_dir: Path | None = None) -> Path:
    """Looks in `clients_dir`, else LIMPET_TEST_CLIENTS, else `.clients` in the checkout or the current folder."""
    chosen = clients_dir or os.environ.get("LIMPET_TEST_CLIENTS")
    folders = [Path(chosen)] if chosen else [_CHECKOUT / _INSTALLED, Path.cwd() / _INSTALLED]
    for folder in folders:
        if os.access(folder / name, os.X_OK):
            return folder.absolute() / name
    raise ClientMissing(
        f"The pinned `{name}` is not in {folders[-1]}. Run `make clients`, or set LIMPET_TEST_CLIENTS to its folder."
    )
