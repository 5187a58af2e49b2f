import json
import os
import sys

import pytest


@pytest.fixture
def line(limpet, monkeypatch, tmp_path):
    def given(text, *words):
        (tmp_path / "input").write_bytes(text if isinstance(text, bytes) else json.dumps(text).encode())
        with (tmp_path / "input").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return limpet("stats", "--line", *words).out

    return given


def test_the_line_is_about_the_session_on_standard_input(line, sample):
    own = line(b"", "--session", "session-one")
    assert line({"session_id": "session-one", "cwd": "/work/shop"}) == own != line(b"")
    assert line({"session_id": "a-new-one"}) == "limpet: no requests\n"
    assert line({"session_id": "a-new-one"}, "--days", 1) == line(b"")


@pytest.mark.parametrize("text", [b"\xff not JSON", [], {"session_id": 7, "cwd": {}}, {"cwd": "a\0b"}])
def test_other_input_gives_todays_line(line, sample, text):
    assert line(text) == line(b"")


def test_a_silent_pipe_is_not_waited_for(limpet, monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "w"):
        monkeypatch.setattr(sys, "stdin", stdin)
        assert limpet("stats", "--line").out == "limpet: no requests\n"


def test_a_pause_shows_where_it_applies(limpet, line, sample, tmp_path):
    limpet("pause", sample.shop)
    assert line({"session_id": "session-one"}).startswith("limpet: paused | ~")
    new = {"session_id": "a-new-one", "cwd": str(tmp_path / "inner")}
    assert line(new) == "limpet: no requests\n"
    limpet("pause", "--project", tmp_path)
    assert line(new) == "limpet: paused | no requests\n"
