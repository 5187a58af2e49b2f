import pytest

from tests.support.planning import KeywordJudge, Session, code_mode, script, source

LEVELS = ["careful", "balanced", "aggressive"]


def diff(name, *hunks):
    lines = [f"diff --git a/{name} b/{name}", "index 1..2 100644", f"--- a/{name}", f"+++ b/{name}"]
    for number, hunk in enumerate(hunks):
        lines += [f"@@ -{number}00,0 +{number}00,{len(hunk)} @@", *("+" + line for line in hunk)]
    return "\n".join(lines)


def entries(name, count=60):
    return [f'entry = "{name} {number}"' for number in range(count)]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "command", ["git diff", "gh pr diff 7", "git log -3; git show", "cat change.patch", "./show-change", "make test"]
)
def test_every_changed_line_stays_even_if_the_agent_wrote_it(command, level):
    session = Session(KeywordJudge(), level=level)
    session.run("Write", {"file_path": "a.py", "content": "\n".join(source(40))}, "Done.")
    assert session.bash(command, diff("a.py", source(40), entries("a", 1_500))).is_whole


def test_a_diff_in_code_mode_stays():
    assert Session(KeywordJudge()).run("exec", script("git diff"), *code_mode(diff("a.py", source()))).is_whole


def test_a_diff_with_no_hunk_headers_stays():
    text = "\n".join(f"{n}c{n}\n<   size_{n}: {n}\n---\n>   size_{n}: {2 * n}" for n in range(900))
    assert Session(KeywordJudge()).bash("diff one.yaml other.yaml", text).is_whole


def test_only_whole_hunks_go_as_repeats_and_their_headers_stay():
    same, grown = entries("same", 20), entries("grown", 20)
    session = Session()
    session.bash("git diff", diff("a.py", same, grown))
    sent = session.bash("git diff HEAD", diff("a.py", same, [*grown, "one more"]))
    assert sent.gaps == [(6, 25)]
    assert sent.text.count("@@ -") == 2


def test_a_lock_files_hunks_go_and_its_header_stays():
    sent = Session().bash("git diff", "\n".join(diff(name, entries(name)) for name in ("Cargo.lock", "Cargo.toml")))
    assert sent.gaps == [(5, 65)]
    assert "(60 added and 0 removed lines of a generated file)" in sent.text


@pytest.mark.parametrize(
    ("task", "command", "count"),
    [("Check uv.lock.", "git diff", 60), ("Go.", "git diff uv.lock", 60), ("Go.", "git diff", 30)],
)
def test_a_lock_file_stays_if_it_was_asked_for_or_changed_little(task, command, count):
    assert Session(task=task).bash(command, diff("uv.lock", entries("uv", count))).is_whole
