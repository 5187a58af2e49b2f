import asyncio
import json
import shutil
import sys
from dataclasses import dataclass, replace

import pytest

from limpet.main import main
from tests.support.recorded import record_sample
from tests.support.simulator import simulator

__all__ = ["simulator"]


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    return asyncio.run(record_sample(tmp_path_factory.mktemp("recorded")))


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("LIMPET_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def sample(recorded, state):
    """A copy, which the commands find through LIMPET_STATE_DIR."""
    shutil.copytree(recorded.settings.state_dir, state)
    return replace(recorded, settings=recorded.settings.model_copy(update={"state_dir": state}))


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def limpet(capsys, monkeypatch, state):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["limpet", *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run
