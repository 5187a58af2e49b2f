from tests.support.planning import KeywordJudge, Session, code_mode, numbered, script, source

LINES = source()
TEXT = "\n".join(LINES)


def test_a_second_read_points_to_the_first_whatever_the_line_numbers():
    session = Session()
    assert session.read("/shop/a.py", LINES).is_whole
    sent = session.read("/shop/a.py", ["import os", "import sys", *LINES])
    assert sent.gaps == [(3, 97)]
    assert "same as 1-95 of `Read a.py` above" in sent.text


def test_a_line_that_differs_is_kept_even_by_its_indentation():
    session = Session()
    session.read("a.py", LINES)
    sent = session.read("a.py", [*LINES[:40], " " + LINES[40], *LINES[41:]])
    assert sent.gaps == [(1, 40), (42, 95)]


def test_repeats_are_found_across_formats():
    session = Session()
    session.read("a.py", LINES)
    assert session.run("exec", script("cat a.py"), *code_mode(TEXT)).gaps == [(1, 95)]


def test_what_the_agent_wrote_is_visible():
    session = Session()
    session.run("Write", {"file_path": "a.py", "content": TEXT}, "File created.")
    assert "same as in `Write a.py` above" in session.read("a.py", LINES).text


def test_the_lines_echoed_after_an_edit_are_repeats():
    session = Session()
    session.run("Edit", {"file_path": "a.py", "new_string": TEXT}, "Updated:\n" + numbered(LINES, form="{:6}→{}"))
    assert [edit.reason for edit in session.history[-1][1].edits] == ["repeat"]


def test_hidden_lines_are_no_source_of_repeats():
    session = Session(KeywordJudge("step_0("))
    assert session.read("a.py", LINES).gaps == [(13, 95)]
    session.judge = None
    assert session.read("copy.py", LINES).gaps == [(1, 12)]


def test_a_parallel_twin_repeats_the_first_and_never_the_other_way():
    first, second = Session().parallel([("Bash", {"command": f"cat {name}"}, [TEXT]) for name in "ab"])
    assert first.is_whole
    assert second.gaps == [(1, 95)]


def test_a_screen_printed_again_points_to_its_first_copy_which_no_judge_may_take():
    screen = [f"job {number} is waiting for a runner in the large pool" for number in range(12)]
    text = "\n".join(line for tick in range(4) for line in (f"tick {tick}", *screen))
    session = Session(KeywordJudge())
    sent = session.bash("ci watch", text)
    assert sent.text.count("same as 2-13 above") == 3
    assert "\n".join(screen) in sent.text
    assert session.restored(sent.text) == text


def test_twin_functions_within_one_file_both_stay():
    assert Session().read("a.py", [*LINES, "", *LINES]).is_whole


def test_a_run_too_short_to_pay_for_its_marker_stays():
    session = Session()
    session.read("a.py", ["a = 1", "b = 2", "c = 3", "d = 4", "e = 5", *LINES])
    assert session.read("b.py", ["a = 1", "b = 2", "c = 3", "d = 4", "e = 5", *source(name="other")]).is_whole


def test_a_second_repeat_in_a_row_arrives_whole():
    session = Session()
    assert [session.read("a.py", LINES).is_whole for _ in range(4)] == [True, False, True, True]


def test_repeating_twice_works_after_an_edit_too():
    session = Session()
    session.read("a.py", LINES)
    session.read("a.py", LINES)
    session.run("Edit", {"file_path": "b.py", "new_string": "x"}, "Updated.")
    assert [session.read("a.py", LINES).is_whole for _ in range(2)] == [False, True]


def test_polling_a_running_command_is_no_repeat_of_it():
    session = Session()
    session.run("exec_command", {"cmd": "ci watch"}, f"Process running with session ID 7\nOutput:\n{TEXT}")
    polls = [session.run("write_stdin", {"session_id": 7, "chars": ""}, f"Output:\n{TEXT}") for _ in range(4)]
    assert [sent.reasons for sent in polls] == [{"repeat"}] * 4
