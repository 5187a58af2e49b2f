"""The pinned real clients, for tests marked `clients`."""

import os

import pytest

from bench.agents.clients import ClientMissing, find_client


def require_client(name):
    """The binary's path. Skips if it is absent, or fails when LIMPET_TEST_REQUIRE=1."""
    try:
        return find_client(name)
    except ClientMissing as missing:
        (pytest.fail if os.environ.get("LIMPET_TEST_REQUIRE") == "1" else pytest.skip)(str(missing))


def make_client(kind, base_url, folder, **settings):
    """A client of this class, with `folder`/work as its workspace and `folder`/home as its home."""
    require_client(kind.name)
    (folder / "work").mkdir(parents=True, exist_ok=True)
    return kind(base_url=base_url, workspace=folder / "work", home=folder / "home", **settings)


def succeeded(run, simulator):
    """The run, once it is known to have ended well, with no scripted assertion failed and nothing sent outside."""
    for error in simulator.script_errors:
        raise error
    assert run.exit_status == 0, (run, [received.error for received in simulator.log if received.error])
    assert run.refused_hosts == []
    return run
