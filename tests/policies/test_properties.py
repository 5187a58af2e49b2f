"""Whatever the results hold and whatever the judge says, the promises about cut text hold."""

import json
import random
import re

import pytest

from policies.cuts import Tolerance
from tests.support.planning import RECALL, Session, code_mode, codex_plain, numbered, script, source

ODD_LINES = [
    *("", " ", "\t", "}", "\r", "x\r", "12", "13\tvalue", 'say "a\\nb"', "ends in \\", "é 🎈 \ud83c \x00 \u2028"),
    *("ERROR disk full", "diff --git a/uv.lock b/uv.lock", "@@ -1 +1 @@", "a.py:3:match", "Output:", "--"),
    *("…12 tokens truncated…", "<system-reminder>note</system-reminder>", "limpet:recall abcd 1-2"),
]
BLOCKS = [*(source(1, f"block{n}") for n in range(6)), [f"test shop::case_{n} ... ok" for n in range(15)]]
COMMANDS = ["cat a.py", "sed -n '20,900p' a.py", "make", "rg -n x", "git diff", "cat a.py; cat b.py"]


class RandomJudge:
    tolerance = Tolerance(0.6, 100)

    def __init__(self, seed):
        self.seed = seed

    def __call__(self, batch):
        return {
            (index, place): random.Random(f"{self.seed}{span}").random()
            for index, survey in enumerate(batch.surveys)
            for place, span in enumerate(survey.spans)
        }


def random_step(chance):
    """A call, its result, and how to get the tool's own text out of the forwarded parts."""
    lines = []
    for _ in range(chance.randint(0, 14)):
        lines += chance.choice(BLOCKS)[chance.randint(0, 3) :] + chance.choices(ODD_LINES, k=chance.randint(0, 2))
    text, command = "\n".join(lines), chance.choice(COMMANDS)
    return chance.choice(
        [
            ("Bash", {"command": command}, [text], "".join),
            ("Read", {"file_path": chance.choice(["a.py", "b.py"])}, [numbered(lines, 7)], "".join),
            ("exec_command", {"cmd": command}, [codex_plain(text)], "".join),
            ("exec", script(command), code_mode(text), lambda parts: json.loads(parts[1])["output"]),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_kept_lines_and_recalls_add_up_to_the_original(seed):
    chance, session, gaps = random.Random(seed), Session(RandomJudge(seed)), 0
    for _ in range(10):
        tool, given, parts, text_of = random_step(chance)
        sent = session.run(tool, given, *parts)
        assert session.restored(text_of(sent.parts)) == text_of(parts)
        assert all(edit.saved > 0 for edit in sent.decision.edits)
        assert text_of(sent.parts).count("ERROR disk full") == text_of(parts).count("ERROR disk full")
        gaps += len(sent.gaps)
    assert gaps


@pytest.mark.parametrize("seed", range(20))
def test_a_restart_changes_no_later_decision(seed):
    chance, steady, restarted = random.Random(seed), Session(RandomJudge(seed)), Session(RandomJudge(seed))
    for _ in range(8):
        tool, given, parts, _ = random_step(chance)
        restarted.restart()
        assert restarted.run(tool, given, *parts).decision == steady.run(tool, given, *parts).decision


@pytest.mark.parametrize("seed", range(20))
def test_every_line_hidden_as_a_repeat_is_visible_above(seed):
    chance, session, shown, checked = random.Random(seed), Session(RandomJudge(seed)), set(), 0
    for _ in range(10):
        tool, given, parts, text_of = random_step(chance)
        sent = session.run(tool, given, *parts)
        for line in text_of(sent.parts).split("\n"):
            if line.startswith("[limpet: ") and "same as" in line:
                marker_id, first, last = RECALL.search(line).groups()
                hidden = [text for at, text in session.omitted[marker_id].items() if int(first) <= at <= int(last)]
                assert set(map(without_number, hidden)) <= shown
                checked += 1
            shown.add(without_number(line))
    assert checked


def without_number(line):
    return re.sub(r"^(\d+\t)+", "", line)
