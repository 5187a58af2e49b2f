import json
import sys

import pytest

from bench.replay.needs import find_needs
from bench.replay.training.examples import examples_of
from judge.local import LocalJudge
from judge.local.features import FEATURES
from judge.local.model import load_model, probability
from tests.support.commands import limpet
from tests.support.planning import source
from tests.support.transcripts import recording_of

pytest.importorskip("lightgbm")


def habit(name, files=3):
    """An agent that goes on to use every line of code that it reads, and no comment."""
    steps = []
    for number in range(files):
        code = [f"use_{name}_{number}_{line}(order, with_some_more_words)" for line in range(80)]
        comments = [f"// remark {name} {number} {line} {'that nobody will quote ' * 7}." for line in range(80)]
        text = "\n".join(["function used() {", *code, "}", "function remarks() {", *comments, "}"])
        steps += [(f"cat m{number}.js", text), ("true\n" + "\n".join(code), "")]
    return recording_of(steps)


def write(folder, name, files=3):
    recording = habit(name, files)
    usage = {"input_tokens": 90_000, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 9}
    requests = [{"upto": request.upto, "usage": usage} for request in recording.requests]
    record = {"client": "claude-code", "source": {"repo": name}, "messages": recording.items, "requests": requests}
    (folder / f"{name}.json").write_text(json.dumps(record))


def test_only_the_first_showing_of_what_was_used_later_is_labelled_needed():
    lines = source(4)
    steps = [("cat a.py", "\n".join(lines)), ("cat b.py", "\n".join(reversed(lines))), (f"true\n{lines[14]}", "")]
    recording = recording_of(steps)
    examples = examples_of(recording, find_needs(recording))
    assert len(examples.values) == 44 * len(FEATURES)
    assert [row for row, label in enumerate(examples.labels) if label] == [1, 13]  # The name, then the line.


def test_features_know_nothing_of_the_future():
    steps = [("cat a.py", "\n".join(source(4)))]
    recordings = [recording_of([*steps, (later, "")]) for later in ("true", "step_2")]
    first, second = (examples_of(recording, find_needs(recording)) for recording in recordings)
    assert first.values == second.values
    assert first.labels != second.labels


def test_training_learns_the_habit_and_gives_the_same_file_again(tmp_path):
    write(tmp_path, "shop")
    out = tmp_path / "model.json"
    ran = limpet("bench", "train", tmp_path, "--out", out)
    model = out.read_bytes()
    assert (ran.status, LocalJudge(out).name) == (0, "local")
    assert f'local_model = "{out}"' in ran.out
    assert b"shop" not in model
    assert limpet("bench", "train", tmp_path, "--out", out).status == 0
    assert out.read_bytes() == model

    forest, unseen = load_model(out), habit("other", 1)
    examples, width = examples_of(unseen, find_needs(unseen)), len(FEATURES)
    for row, label in enumerate(examples.labels):
        leaves = forest.narrow(forest.every_leaf, examples.values[row * width : (row + 1) * width])
        assert probability(forest.total(leaves)) == pytest.approx(label, abs=0.2)


def test_cross_validation_replays_each_repository_with_a_model_that_never_saw_it(tmp_path, monkeypatch):
    from bench.replay.training import run

    trained_on, fit = [], run.fit
    monkeypatch.setattr(run, "fit", lambda examples: trained_on.append({e.project for e in examples}) or fit(examples))
    for name in ("bank", "shop"):
        write(tmp_path, name)
    ran = limpet("bench", "train", tmp_path, "--out", tmp_path / "model.json", "--cross-validate", "--json")
    held_out = json.loads(ran.out)["held_out"]
    rows = {row["arm"]: row for row in held_out["report"]["rows"] if row["client"] == "claude-code"}
    assert trained_on == [{"bank", "shop"}, {"shop"}, {"bank"}]
    assert list(rows) == ["careful", "balanced", "aggressive"]
    assert rows["aggressive"]["by_kind"]["file reads"]["cut"] > 0.3
    assert rows["aggressive"]["missed_requests"] == 0
    assert sum(band["lines"] for band in held_out["calibration"]) >= 960


@pytest.mark.parametrize(
    ("files", "words", "cause"),
    [
        (1, ["--out", "model.json"], "Give more or longer transcripts"),
        (3, ["--out", "model.json", "--cross-validate"], "two repositories"),
        (3, ["--out", "missing/model.json"], "folder does not exist"),
        (3, ["--out", "shop.json"], "is not a model"),
        (3, ["--out", "model.json", "absent"], "does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, monkeypatch, files, words, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "shop", files)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ran = limpet("bench", "train", ".", *words)
    assert ran.status == 2
    assert cause in ran.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    import bench.replay.training

    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.delattr(bench.replay.training, "run", raising=False)
    for name in ("run", "fit"):
        monkeypatch.delitem(sys.modules, f"bench.replay.training.{name}", raising=False)
    ran = limpet("bench", "train", tmp_path, "--out", tmp_path / "model.json")
    assert ran.status == 2
    assert "`train` extra" in ran.err
