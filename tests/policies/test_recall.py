import json

import pytest

from tests.support.planning import RECALL, KeywordJudge, Session, code_mode, codex_plain, numbered, script, source

BODY = [f"    total = order.amount * {part} + other_rate({part})" for part in range(72)]
LINES = [*source(1), "def other(order):", *BODY, *(f"LIMIT_{number} = 1" for number in range(40))]
GAP = numbered(LINES[12:84], 13)


def after_a_cut_read(**settings):
    """Lines 13-84 of a.py are hidden, and the judge would hide them again."""
    session = Session(KeywordJudge(), **settings)
    sent = session.read("/shop/a.py", LINES)
    return session, sent.decision.marker_id, sent.text


def test_a_marker_names_the_range_the_reason_and_the_way_back():
    _, marker_id, text = after_a_cut_read()
    assert text.split("\n")[12] == (
        "[limpet: lines 13-84 not shown (body of other), source intact. "
        f"To see them, and before rewriting this file, run: echo limpet:recall {marker_id} 13-84]"
    )


def test_later_markers_are_short_and_still_hold_their_command():
    sent = Session(KeywordJudge()).read("a.py", source())
    assert sent.text.endswith(f"\n[limpet: body of step_11; echo limpet:recall {sent.decision.marker_id} 134-143]")


def test_a_range_over_several_gaps_comes_in_one_piece():
    session = Session(KeywordJudge())
    marker_id = session.read("a.py", source()).decision.marker_id
    assert session.recall(f"{marker_id} 14-100").text == numbered(source()[13:100], 14)


def test_a_few_last_lines_get_no_page_of_their_own():
    session, marker_id, _ = after_a_cut_read(recall_page_chars=len(GAP) - 200)
    assert session.recall(f"{marker_id} 13-84").text == GAP


def test_a_flood_of_recalls_is_answered_in_part_and_says_so():
    session, marker_id, _ = after_a_cut_read()
    sent = session.bash("echo limpet:recall again", f"limpet:recall {marker_id} 13\n" * 1_000)
    assert sent.text.count(BODY[0]) == 64
    assert "Run this one and the rest again" in sent.text


@pytest.mark.parametrize("restarts", [False, True])
def test_recalled_lines_are_exact_and_never_cut(restarts):
    session, marker_id, _ = after_a_cut_read()
    if restarts:
        session.restart()
    assert [session.recall(f"{marker_id} 13-84").text for _ in range(3)] == [GAP] * 3


def test_part_of_a_gap_one_line_or_everything_can_be_recalled():
    session, marker_id, _ = after_a_cut_read()
    assert session.recall(f"{marker_id} 20-21").text == numbered(LINES[19:21], 20)
    assert session.recall(f"{marker_id} 20").text == numbered(LINES[19:20], 20)
    assert session.recall(marker_id).text == GAP


def test_only_the_echoed_line_is_replaced():
    session, marker_id, _ = after_a_cut_read()
    words = f"limpet:recall {marker_id} 13-84"
    sent = session.run("exec_command", {"cmd": f"pwd; echo {words}; date"}, codex_plain(f"/shop\n{words}\nFriday\n"))
    assert sent.text == codex_plain(f"/shop\n{GAP}\nFriday\n")


def test_a_recall_inside_json_stays_valid_json():
    session, marker_id, _ = after_a_cut_read()
    words = f"limpet:recall {marker_id} 13-84"
    sent = session.run("exec", script(f"echo {words}"), *code_mode(words + "\n"))
    assert json.loads(sent.parts[1])["output"] == GAP + "\n"


def test_a_long_recall_comes_in_pages():
    session, marker_id, _ = after_a_cut_read(recall_page_chars=1_000)
    lines, pages = [f"limpet:recall {marker_id} 13-84"], 0
    while more := RECALL.search(lines[-1]):
        page = session.recall(f"{more[1]} {more[2]}-{more[3]}").text
        assert len(page) < 1_250
        lines[-1:], pages = page.split("\n"), pages + 1
    assert ("\n".join(lines), pages) == (GAP, 4)


@pytest.mark.parametrize(
    ("words", "help_text"),
    [("zzzz 1-2", "no marker in this conversation"), ("{} 1-5", "It omitted 13-84"), ("{} a-b", "copy the command")],
)
def test_a_wrong_id_or_range_gets_a_helpful_line(words, help_text):
    session, marker_id, _ = after_a_cut_read()
    assert help_text in session.recall(words.format(marker_id)).text


def test_an_id_resolves_elsewhere_only_once_a_summary_carries_it():
    first, marker_id, text = after_a_cut_read()
    other = Session()
    other.omitted = first.omitted
    assert "no marker" in other.recall(f"{marker_id} 13-84").text
    other.say("summary", text)
    assert other.recall(f"{marker_id} 13-84").text == GAP


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("Read", {"file_path": "echo limpet:recall"}),
        ("Bash", {"command": "cat notes.txt"}),
        ("Bash", {"command": "grep limpet:recall notes.txt"}),
    ],
)
def test_a_quoted_recall_is_just_text(tool, given):
    session, marker_id, _ = after_a_cut_read()
    assert session.run(tool, given, f"limpet:recall {marker_id} 13-84").is_whole


@pytest.mark.parametrize("restarts", [False, True])
def test_a_repeat_shows_what_the_judge_left_out_and_a_second_arrives_whole(restarts):
    session, _, text = after_a_cut_read(has_shell=False)
    assert "repeat this call (" in text
    if restarts:
        session.restart()
    assert GAP in session.read("/shop/a.py", LINES).text
    assert session.read("/shop/a.py", LINES).is_whole


@pytest.mark.parametrize("command", ["sed -n '13,84p' a.py", "tail -n +13 a.py | head -72", "cat ../link/b.py"])
def test_a_read_of_an_omitted_range_arrives_whole(command):
    session, _, _ = after_a_cut_read()
    assert session.bash(command, "\n".join(LINES[12:84])).is_whole


def test_the_clients_unchanged_stub_counts_as_a_recall():
    session, _, _ = after_a_cut_read()
    stub = "Wasted call: the file is unchanged since your last Read."
    sent = session.run("Read", {"file_path": "/shop/a.py"}, stub)
    assert sent.text.startswith(stub)
    assert sent.text.endswith(GAP)


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("Write", {"file_path": "/shop/a.py", "content": "pass"}),
        ("Bash", {"command": "cat > a.py <<EOF\npass\nEOF"}),
        ("apply_patch", "*** Begin Patch\n*** Add File: a.py\n+pass\n*** End Patch"),
    ],
)
def test_overwriting_a_file_with_unseen_gaps_is_warned_of_once(tool, given):
    session, marker_id, _ = after_a_cut_read()
    sent = session.run(tool, given, "Done.")
    assert sent.text.startswith("Done.\n[limpet: WARNING")
    assert f"echo limpet:recall {marker_id} 13-84" in sent.text
    assert session.run(tool, given, "Done.").is_whole


def test_a_warning_inside_json_stays_valid_json():
    session, _, _ = after_a_cut_read()
    sent = session.run("exec", script("echo pass > a.py"), code_mode("")[1])
    assert "WARNING" in json.loads(sent.text)["output"]


@pytest.mark.parametrize(("seen", "left"), [("13-84", None), ("13-40", "41-84")])
def test_the_warning_covers_only_what_was_not_recalled(seen, left):
    session, marker_id, _ = after_a_cut_read()
    session.recall(f"{marker_id} {seen}")
    found = RECALL.search(session.run("Write", {"file_path": "/shop/a.py", "content": "pass"}, "Done.").text)
    assert (found and f"{found[2]}-{found[3]}") == left


def test_an_edit_or_another_file_gets_no_warning():
    session, _, _ = after_a_cut_read()
    assert session.run("Edit", {"file_path": "/shop/a.py", "new_string": "pass"}, "Done.").is_whole
    assert session.run("Write", {"file_path": "/shop/tests/a.py", "content": "pass"}, "Done.").is_whole


@pytest.mark.parametrize("which", [13, -1])
def test_writing_a_marker_into_a_file_is_warned_of(which):
    session = Session(KeywordJudge())
    marker = session.read("a.py", source()).text.split("\n")[which]
    assert "wrote a limpet marker" in session.run("Write", {"file_path": "b.py", "content": marker}, "Done.").text


def test_a_warning_never_lands_inside_a_gap():
    session, _, _ = after_a_cut_read()
    session.bash("./show", "\n".join(source(name="other")))
    sent = session.run("exec", script("./show | tee a.py"), code_mode("\n".join(source(name="other")))[1])
    assert json.loads(sent.text)["output"].startswith("[limpet: WARNING")
