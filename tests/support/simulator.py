"""A simulator fixture. Import it into a conftest.py, or use `with Simulator() as simulator` directly."""

import pytest

from bench.simulator import Simulator


@pytest.fixture
def simulator():
    """Runs in its own thread, so it serves async tests, blocking clients and child processes alike."""
    with Simulator() as running:
        yield running
    for error in running.script_errors:
        raise error
