import json
import os
from pathlib import Path

import pytest

from limpet.launch import claude_settings, network
from limpet.launch.claude import ClaudeCode
from limpet.launch.client import Wiring
from proxy.errors import LimpetError

PROXY = "http://127.0.0.1:1/_limpet/run/tag"


@pytest.fixture
def claude(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_settings, "MANAGED_FOLDER", tmp_path / "managed")
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/src").mkdir()

    def make(*arguments, files=(), **variables):
        for name, content in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return ClaudeCode(arguments, {"HOME": str(tmp_path / "home"), **variables}, tmp_path / "repo/src")

    return make


def url(name):
    return {"env": {"ANTHROPIC_BASE_URL": name}}


def wiring(scratch, base_url=PROXY):
    return Wiring(base_url, {}, True, (), scratch)


def test_each_settings_file_beats_those_before_it(claude):
    assert claude(ANTHROPIC_BASE_URL="variable").base_url().value == "variable"
    for name in (
        "home/.claude.json",
        "home/.claude/settings.json",
        "repo/src/.claude/settings.json",
        "repo/src/.claude/settings.local.json",
        "repo/.claude/settings.local.json",
    ):
        assert claude(files={name: url(name)}, ANTHROPIC_BASE_URL="variable").base_url().value == name
    assert claude("--settings", json.dumps(url("flag"))).base_url().value == "flag"
    assert claude("--setting-sources=user").base_url().value == "home/.claude/settings.json"


@pytest.mark.parametrize("content", ["", "{", "[]", '{"env": []}', "// comment\n{}"])
def test_a_file_that_claude_code_ignores_is_ignored(content, claude):
    assert claude(files={"home/.claude/settings.json": content}).base_url() is None


def test_a_base_url_in_a_file_is_overridden_without_losing_the_users_own_flag(claude, tmp_path):
    own = json.dumps({"model": "sonnet", "env": {"KEY": "secret"}})
    client = claude("-p", "--settings", own, "task", files={"home/.claude/settings.json": url("https://gateway")})
    (flag, *rest), _ = client.invocation(wiring(tmp_path))
    merged = json.loads(Path(flag.removeprefix("--settings=")).read_text())
    assert rest == ["-p", "task"]
    assert (merged["model"], merged["env"]["KEY"], merged["env"]["ANTHROPIC_BASE_URL"]) == ("sonnet", "secret", PROXY)


def test_settings_that_came_through_a_pipe_are_passed_on(claude, tmp_path):
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write('{"model": "sonnet"}')
    (flag,), _ = claude("--settings", f"/dev/fd/{reading}").invocation(wiring(tmp_path))
    os.close(reading)
    assert json.loads(Path(flag.removeprefix("--settings=")).read_text())["model"] == "sonnet"


def test_the_users_own_choice_of_a_default_stands(claude, tmp_path):
    variables = claude(ENABLE_TOOL_SEARCH="auto:5").invocation(wiring(tmp_path)).variables
    assert variables == {
        "ANTHROPIC_BASE_URL": PROXY,
        "CLAUDE_CODE_TOASTY_THIMBLE": "0",
        "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1",
    }


@pytest.mark.parametrize("name", ["ANTHROPIC_BASE_URL", "HTTPS_PROXY"])
def test_an_untrusted_repository_cannot_choose_where_credentials_go(name, claude, tmp_path):
    files = {"repo/src/.claude/settings.json": {"env": {name: "https://elsewhere.example"}}}
    with pytest.raises(LimpetError, match=f"sets {name}, and Claude Code has not been told to trust"):
        claude(files=files).check()
    claude("-p").check()
    claude(
        files={"home/.claude.json": {"projects": {str(tmp_path / "repo"): {"hasTrustDialogAccepted": True}}}}
    ).check()


def test_a_managed_base_url_needs_interception(claude, tmp_path):
    client = claude(files={"managed/managed-settings.d/10-gateway.json": url("https://gateway")})
    with pytest.raises(LimpetError, match="Use --intercept"):
        client.invocation(wiring(tmp_path))
    assert client.invocation(wiring(tmp_path, None)) == ([], {})


def test_a_stopped_background_session_keeps_the_users_settings_and_loses_the_dead_address(claude, tmp_path):
    kept, unused = tmp_path / "kept", tmp_path / "unused"
    client = claude("--settings", '{"model": "sonnet"}')
    for scratch in (unused, kept):
        scratch.mkdir()
        flags = client.invocation(wiring(scratch)).arguments
    claude(files={"home/.claude/jobs/1a2b/state.json": {"respawnFlags": flags}})
    client.release(kept)
    client.release(unused)
    assert json.loads(Path(flags[0].removeprefix("--settings=")).read_text()) == {"model": "sonnet"}
    assert not unused.exists()


def test_the_web_proxy_moves_to_limpet_and_the_client_goes_to_limpet_directly(claude):
    assert network.direct_to("127.0.0.1", claude()) == {}
    client = claude(files={"home/.claude/settings.json": {"env": {"HTTPS_PROXY": "http://web:3128"}}}, NO_PROXY="a, b")
    assert network.proxys_environment(client).items() > {"HTTPS_PROXY": "http://web:3128", "NO_PROXY": "a, b"}.items()
    assert network.direct_to("127.0.0.1", client) == {"NO_PROXY": "a,b,127.0.0.1", "no_proxy": "a,b,127.0.0.1"}


def test_an_inner_launcher_undoes_the_outer_ones_changes_but_not_the_users():
    outer = network.childs_environment({"A": "user", "B": "user"}, {"A": "ours", "B": "ours", "C": "ours"})
    assert network.users_environment(outer | {"B": "changed"}) == {"A": "user", "B": "changed"}
