"""Loads settings: flags beat `LIMPET_*` variables, which beat the file."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import ValidationError

from proxy.errors import LimpetError
from proxy.settings import Settings

PREFIX = "LIMPET_"
_TABLES = ("prices", "programs")
_LISTS = ("protect_tools", "protect_paths")


def default_config_path() -> Path:
    """Never the working folder: a repository must not be able to choose where credentials go."""
    return platformdirs.user_config_path("limpet") / "config.toml"


def config_path(named: Path | None = None) -> Path | None:
    """The file in force: the one named by flag or by `LIMPET_CONFIG`, else the default if it exists."""
    if chosen := named or os.environ.get("LIMPET_CONFIG"):
        return Path(os.path.expanduser(chosen))
    return default_config_path() if default_config_path().exists() else None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return tomllib.loads(data.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise LimpetError(f"cannot read the configuration file {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise LimpetError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        advice = "Look there for a missing or curly quote, or an invisible character."
        raise LimpetError(f"{path} is not valid TOML: {error}. {advice}") from error


def _variable_value(name: str, text: str) -> object:
    if name in _TABLES or (name in _LISTS and text.lstrip().startswith("[")):
        try:
            return json.loads(text)
        except ValueError as error:
            raise LimpetError(f"{PREFIX}{name.upper()} is not valid JSON: {error}") from error
    return [word.strip() for word in text.split(",") if word.strip()] if name in _LISTS else text


def _read_variables() -> dict[str, object]:
    """A variable that resembles no setting is passed over: it may be the user's own, such as a judge's key."""
    found = {}
    for variable, text in os.environ.items():
        if variable.startswith(PREFIX) and text and not variable.endswith("_KEY"):
            name = variable.removeprefix(PREFIX).lower()
            if difflib.get_close_matches(name, Settings.model_fields, cutoff=0.87):
                found[name] = _variable_value(name, text)
    return found


def _explain(problem: Mapping[str, Any], origin: str) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key.replace("-", "_"), Settings.model_fields, n=1)
        fix = f"Did you mean `{close[0]}`?" if close else "Remove it; config.example.toml lists every setting."
        return f"{origin}: unknown setting `{key}`. {fix}"
    advice = str(problem["msg"]).removeprefix("Value error, ").replace("Input should", "it should")
    advice = advice.replace("a valid tuple", 'a list, such as ["a", "b"]')
    return f"{origin}: bad value for `{key}`: {advice}."


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """`flags` are settings given on the command line; None means not given."""
    path = config_path(config)
    from_file = _read_file(path) if path else {}
    from_variables = _read_variables()
    from_flags = {name: value for name, value in flags.items() if value is not None}
    origins = (
        dict.fromkeys(from_file, str(path))
        | {name: PREFIX + name.upper() for name in from_variables}
        | {name: "--" + name.replace("_", "-") for name in from_flags}
    )
    try:
        return Settings.model_validate(from_file | from_variables | from_flags)
    except ValidationError as error:
        problems = [_explain(problem, origins[str(problem["loc"][0])]) for problem in error.errors()]
        raise LimpetError("\n".join(problems)) from None
