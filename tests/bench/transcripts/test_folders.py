import gzip
import json
import random

import pytest
import zstandard

from proxy.costs.usage import Usage
from proxy.errors import LimpetError
from tests.support.transcripts import ClaudeLog, CodexLog, read_all


def session(prompt="café\u2028go"):
    log = ClaudeLog()
    log.user(prompt)
    log.call("a")
    log.result("a", "one\r\ntwo")
    log.assistant("done")
    return log


def rollout():
    log = CodexLog()
    log.say("user", "go")
    log.call("a")
    log.usage(100)
    log.result("a", "one")
    log.add("event_msg", type="thread_rolled_back", num_turns=1)
    log.add("compacted", message="summary")
    return log


CORPUS = {
    "id": "one",
    "source": {"repo": "acme/shop"},
    "model": "some-model",
    "messages": [{"role": "user", "content": "go"}, {"role": "assistant", "content": "done"}],
    "requests": [{"upto": 1, "at": "1970-01-01T00:01:00Z", "usage": {"prompt_tokens": 5}}, {"upto": 9}],
}


@pytest.mark.parametrize(
    ("save", "note"),
    [
        (lambda text: text.replace("\n", "\r\n").encode(), None),
        (lambda text: text.replace("\n", "\n\n").encode("utf-8-sig"), None),
        (lambda text: text.encode("utf-16"), None),
        (lambda text: gzip.compress(text.encode("utf-8-sig")), None),
        (lambda text: zstandard.compress(text.encode()), None),
        (lambda text: ("[" + text.strip().replace("\n", ",\n") + "]").encode(), None),
        (lambda text: gzip.compress(text.encode())[:-4], "cut short"),
        (lambda text: text.encode() + b'{"type": "user", "message": "caf\xc3', "last line (5) is incomplete"),
        (lambda text: b'{"type": \n' + text.encode(), "line 1 is not JSON"),
        (lambda text: b"x\ny\n" + text.encode(), "2 lines are not JSON"),
    ],
)
def test_a_transcript_reads_the_same_however_it_was_saved(tmp_path, save, note):
    path = session().write(tmp_path / "session.jsonl")
    expected, _ = read_all(path)
    path.write_bytes(save(session().text()))
    recordings, notes = read_all(path)
    assert recordings == expected != []
    assert [note in found.message for found in notes] == ([True] if note else [])


@pytest.mark.parametrize("indent", [None, 2])
def test_the_corpus_format(tmp_path, indent):
    (tmp_path / "one.json").write_text(json.dumps(CORPUS, indent=indent))
    (recording,), (note,) = read_all(tmp_path)
    assert (recording.id, recording.dialect, recording.project) == ("one", "messages", "acme/shop")
    assert [(request.upto, request.at, request.usage) for request in recording.requests] == [(1, 60, Usage(5))]
    assert "left out 1 of its requests" in note.message


def test_a_folder_yields_each_conversation_once_and_explains_the_rest(tmp_path):
    original = session().write(tmp_path / "a.jsonl")
    session().write(tmp_path / "b-copy.jsonl")
    fork = session()
    fork.user("more")
    fork.assistant("more done")
    fork.write(tmp_path / "c-fork.jsonl")
    session("explore").write(tmp_path / "a" / "subagents" / "agent-1.jsonl")
    rollout().write(tmp_path / "2026" / "rollout.jsonl")
    unanswered = ClaudeLog()
    unanswered.user("hello?")
    unanswered.write(tmp_path / "d.jsonl")
    (tmp_path / "e.jsonl").write_text("")
    (tmp_path / "f.json").write_text('{"theme": "dark"}')
    (tmp_path / "notes.md").write_text("not looked at")
    recordings, notes = read_all(tmp_path, original)
    assert [(r.id, r.inherited) for r in recordings] == [("a", 0), ("c-fork", 2), ("rollout", 0), ("agent-1", 0)]
    assert all(note.whole_file for note in notes)
    assert [note.message[:10] for note in notes] == ["a copy of ", "no request", "empty, or ", "not a Clau"]


def test_a_missing_path_is_an_error(tmp_path):
    with pytest.raises(LimpetError, match="nowhere does not exist"):
        read_all(tmp_path / "nowhere")


def test_no_field_of_the_wrong_type_stops_the_reading(tmp_path):
    chance = random.Random(1)

    def spoil(value):
        if chance.random() < 0.06:
            return chance.choice([None, 3, "x", [], [1], {}, {"type": []}, True])
        if isinstance(value, dict):
            return {key: spoil(entry) for key, entry in value.items()}
        return list(map(spoil, value)) if isinstance(value, list) else value

    for number in range(300):
        records = [session(f"go {number}").records, rollout().records, [CORPUS]][number % 3]
        (tmp_path / f"{number}.jsonl").write_text("\n".join(json.dumps(spoil(record)) for record in records))
    recordings, _ = read_all(tmp_path)
    assert len(recordings) > 50
    assert all(0 < request.upto <= len(r.items) for r in recordings for request in r.requests)


def test_a_log_that_opens_with_an_answer_keeps_that_request_and_its_usage(tmp_path):
    claude, codex = ClaudeLog(), CodexLog()
    for number in (1, 2):
        claude.call(f"call_{number}", write=number, isSidechain=True)
        claude.result(f"call_{number}", "ok", isSidechain=True)
        codex.call(f"call_{number}")
        codex.usage(number)
        codex.result(f"call_{number}", "ok")
    recordings, _ = read_all(claude.write(tmp_path / "agent-1.jsonl"), codex.write(tmp_path / "rollout.jsonl"))
    assert [[(one.upto, one.usage.input) for one in each.requests] for each in recordings] == [[(1, 1), (3, 2)]] * 2
