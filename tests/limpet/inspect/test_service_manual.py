"""docs/service.md, held to the product."""

import configparser
import plistlib
import re

from proxy.observers.metrics import Metrics
from proxy.settings import Settings
from tests.support.proxy import ROOT

MANUAL = (ROOT / "docs" / "service.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.S)[1]


def test_both_units_run_a_real_command_and_let_streams_end(limpet):
    unit, agent = configparser.ConfigParser(interpolation=None), plistlib.loads(block("xml").encode())
    unit.read_string(block("ini"))
    assert unit["Service"]["ExecStart"].split()[1:] == (words := agent["ProgramArguments"][1:])
    assert limpet(*words, "--help").status == 0
    assert int(unit["Service"]["TimeoutStopSec"]) == agent["ExitTimeOut"] > Settings().shutdown_grace_seconds


def test_every_metric_is_listed_and_no_other():
    suffixes = {"counter": "_total", "info": "_info"}
    served = {family.name + suffixes.get(family.type, "") for family in Metrics(Settings()).collect()}
    assert set(re.findall(r"^\| `(limpet_\w+)`", MANUAL, re.M)) == {name for name in served if "limpet" in name}
