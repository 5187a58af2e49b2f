"""Runs a memory evaluation's command in process."""

import json

import pytest

from bench.runs import manifest
from tests.support.commands import limpet


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Gives (exit status, report or None, stderr). With `live=simulator` it takes the live path to that simulator."""
    monkeypatch.setattr(manifest, "SOURCE_ROOT", tmp_path)
    monkeypatch.setenv("BENCH_KEY", "invented-key-for-the-test")

    def run(*words, live=None, limit=50):
        paid = ("--live", "--max-cost-usd", limit, "--upstream", live.url, "--key-env", "BENCH_KEY") if live else ()
        status, output, errors = limpet("bench", *words, *paid, "--out", tmp_path / "run", "--json")
        return status, json.loads(output) if output else None, errors

    return run
