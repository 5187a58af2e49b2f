import json

import pytest

from tests.support.commands import limpet
from tests.support.memory import memory, places, say

__all__ = ["memory"]


@pytest.fixture
def run(memory):
    def succeeds(*words):
        status, output, errors = limpet(*words, *places(memory))
        assert status == 0, errors
        return json.loads(output) if "--json" in words else output

    return succeeds


def test_the_user_lists_inspects_corrects_and_deletes(memory, run):
    run("notes", "add", "decision", "Use", "SQLite.")
    run("notes", "add", "decision", "Use [bold]PostgreSQL 15[/bold].", "--supersedes", "n1")
    run("notes", "correct", "n2", "Use PostgreSQL 16.")
    assert run("notes", "list") == "n2 decision: Use PostgreSQL 16.\n"
    assert "n1 decision (superseded by n2)" in run("notes", "list", "--all")
    assert "by the user" in run("notes", "show", "n2") and "[bold]PostgreSQL 15" in run("notes", "show", "n2")
    assert run("handoff", "--json")["lines"] == [{"section": "decision", "text": "Use PostgreSQL 16.", "cites": ["n2"]}]

    status, _, errors = limpet("notes", "delete", "n2", *places(memory))
    assert status == 2 and "PostgreSQL 16" in errors and "--yes" in errors
    assert len(run("notes", "delete", "n2", "--yes", "--json")["notes"]) == 2
    assert run("notes", "list", "--json")["notes"] == []


def test_history_is_searched_read_and_deleted_and_cannot_drive_the_terminal(memory, run):
    record = say(memory, "The build \x1b[2Jfailed \ud83d")
    assert run("history", "search", "build", "--json")["hits"][0]["record"] == record
    for shown in (run("history", "search", "build"), run("history", "read", record), run("handoff")):
        assert r"\x1b[2Jfailed" in shown
    assert "1 history record" in run("history", "delete", record, "--yes")
    assert "Nothing is recorded" in run("history", "search", "build")


def test_inside_a_repository_the_project_is_found_from_a_subfolder(memory, tmp_path, monkeypatch):
    memory.add_note("fact", "Found from below.", "user")
    (inner := tmp_path / "shop/src/deep").mkdir(parents=True)
    monkeypatch.chdir(inner)
    (tmp_path / "shop/.git").mkdir()
    assert "Found" not in limpet("handoff", *places(memory)[2:])[1]
    (tmp_path / "shop/.git/HEAD").write_text("ref: refs/heads/main\n")
    assert "Found" in limpet("handoff", *places(memory)[2:])[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("handoff --budget 5", "at least 150"),
        ("handoff --project /no/such/folder", "not a folder"),
        ("handoff --project ~nobody-at-all", "not a folder"),
        ("history read r1", "no archive"),
        ("history delete", "--text"),
        ("notes show seven", "no note"),
        ("notes correct n1", "new text"),
    ],
)
def test_bad_input_names_its_cause(memory, words, cause):
    status, _, errors = limpet(*words.split(), *places(memory)[2:])
    assert status == 2 and cause in errors
