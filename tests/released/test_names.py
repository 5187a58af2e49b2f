"""Every module, name, parameter, flag and setting of a release still works. The lists beside this file only grow."""

import ast
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from limpet.main import build_app
from policies.released import MOVED
from proxy.settings import Settings

FOLDER = Path(__file__).parent
ROOT = FOLDER.parents[1]
PACKAGES = ("policies", "judge", "proxy", "bench", "limpet")
NEEDS_AN_EXTRA = {"proxy.transports.intercept": "mitmproxy"}


def released_names():
    modules = {}
    for line in (FOLDER / "names.txt").read_text().splitlines():
        if line.startswith(" "):
            modules[next(reversed(modules))].append(line.strip())
        else:
            modules[line] = []
    return modules


def calls(parameters):
    """The ways in which a program may have called it: all by position, all by name, and with as little as it could."""
    named = [word for word in parameters if not word.startswith("*")]
    positional = next((parameters[:at] for at, word in enumerate(parameters) if word.startswith("*")), parameters)
    for given in (named, [word for word in named if not word.endswith("=")]):
        by_position = [word.rstrip("=") for word in given if word in positional]
        yield by_position, [word.rstrip("=") for word in given if word not in positional]
        yield [], [word.rstrip("=") for word in given]


def check_signature(found, parameters):
    signature = inspect.signature(found)
    for by_position, by_name in calls(parameters):
        bound = signature.bind(*by_position, **{name: name for name in by_name})
        assert all(value == name for name, value in bound.arguments.items() if isinstance(value, str))


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.intercept] * (path in NEEDS_AN_EXTRA)) for path in released_names()],
)
def test_a_released_module_has_its_names_and_their_parameters(path):
    module, broken = importlib.import_module(path), []
    for entry in released_names()[path]:
        dotted, is_callable, parameters = entry.partition("(")
        try:
            found = module
            for name in dotted.split("."):
                found = getattr(found, name)
            if is_callable:
                check_signature(found, list(filter(None, parameters.rstrip(")").split(","))))
        except (AttributeError, TypeError, AssertionError) as error:
            broken.append(f"{entry}: {error}")
    assert broken == []


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_an_old_path_gives_the_same_module(old, new):
    assert importlib.import_module(old) is importlib.import_module(new)
    assert importlib.import_module(old).__name__ == new


def test_every_module_that_no_release_had_is_marked_internal():
    moved = (
        path.replace(old, new, 1) for path in released_names() for old, new in MOVED.items() if path.startswith(old)
    )
    released, unmarked = {*released_names(), *moved}, []
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py") if file.stem != "__main__"):
        parts = file.relative_to(ROOT).with_suffix("").parts
        above = [ROOT.joinpath(*parts[:depth], "__init__.py") for depth in range(1, len(parts))]
        is_marked = any("Internal" in (ast.get_docstring(ast.parse(one.read_text())) or "") for one in (file, *above))
        if not is_marked and ".".join(parts).removesuffix(".__init__") not in released:
            unmarked.append(str(file.relative_to(ROOT)))
    assert unmarked == [], 'say "Internal." in their docstrings, or name them in docs/public.md and in names.txt'


def test_old_paths_work_in_a_fresh_interpreter():
    program = (
        "import bench.speed.relay, bench.load.speed.relay as relay; from proxy import epoch\n"
        "assert bench.speed.relay is relay and epoch.Epochs"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_released_command_keeps_its_flags():
    root = typer.main.get_command(build_app())
    for line in (FOLDER / "commands.txt").read_text().splitlines():
        command, words = root, line.split()[1:]
        for word in (word for word in words if not word.startswith("-")):
            command = command.commands[word]
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("-")} <= flags, line


def test_every_released_setting_remains():
    assert set((FOLDER / "settings.txt").read_text().split()) <= set(Settings.model_fields)
