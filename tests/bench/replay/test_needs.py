import json

import pytest

from bench.replay.needs import atoms, find_needs, is_line
from tests.support.transcripts import ClaudeLog, read_all

LINE = 'return total + lookup("tax", rate)'


def test_an_identifier_has_six_characters_and_looks_like_code():
    text = "plain Capital _leading __dunder__ a_b snake_case camelCase sha256 3f9c2ab ALL_CAPS"
    assert {atom for atom in atoms(text) if not is_line(atom)} == set(text.split()[5:])


@pytest.mark.parametrize(
    "text",
    [
        f"    {LINE}\r",
        f"12\t    {LINE}",
        f"    12→{LINE}",
        f"12: {LINE}",
        f"src/a.py:12:  {LINE}",
        f"src/a.py-12-  {LINE}",
        f"+  {LINE}",
        f"-{LINE}",
        json.dumps({"exit": 0, "output": f"{LINE}\nend"}),
        json.dumps({"output": f"start\n+\t{LINE}\nmore text"})[:-6],
        "await patch(" + json.dumps(f"begin\n@@\n-{LINE}\nend") + ")",
    ],
)
def test_a_line_is_the_same_under_numbers_signs_and_escapes(text):
    (line,) = atoms(LINE)
    assert is_line(line)
    assert line in atoms(text)


def test_a_short_line_is_no_need():
    assert (len(atoms("1\t" + "x " * 11 + "x")), len(atoms("1\t" + "x " * 11 + "xx"))) == (0, 1)


def test_a_need_is_new_to_the_conversation_and_held_by_an_earlier_result(tmp_path):
    log = ClaudeLog()
    log.user("fix from_human")
    log.call("a", given={"command": "grep from_agent"})
    log.result("a", f"from_human from_agent used_soon used_late never_used\n{LINE}")
    log.call("b", given={"command": "echo from_human from_agent used_soon made_up"})
    log.result("b", "made_up used_soon used_late")
    log.assistant(f"used_soon used_late made_up\n{LINE}")
    needs = find_needs(read_all(log.write(tmp_path / "a.jsonl"))[0][0])
    assert needs.by_request == [set(), {"used_soon"}, {"used_late", *atoms(LINE)}]
    assert (needs.holders["used_soon"], needs.holders["used_late"]) == ([0], [0, 1])
    second = needs.results[1]
    assert (second.first_request, second.call.tool, second.needs) == (2, "Bash", {"used_late"})
