import pytest

from tests.support.planning import Session

NOISE = {
    "pytest": "tests/test_shop.py::test_case_{} PASSED          [ 10%]",
    "go": "--- PASS: TestCheckoutTotals/case_{} (0.00s)",
    "cargo test": "test shop::totals::case_{} ... ok",
    "jest": "  \x1b[32m✓\x1b[0m adds item {} to the basket (2 ms)",
    "tap": "ok {} adds an item to the basket",
    "cargo": "   Compiling some-crate-{} v1.2.3",
    "pip": "Requirement already satisfied: package{} in /venv/lib",
    "ci log": "build\tRun make\t2026-01-02T03:04:05.1234567Z ^[[92m   Compiling^[[0m crate{} v1.0.0",
    "compose": "worker-1  | Collecting package-number-{}",
}


def log(form, count=40):
    return [form.format(number) for number in range(count)]


@pytest.mark.parametrize("name", NOISE)
def test_chatter_goes_below_the_gate_and_the_summary_stays(name):
    session, text = Session(), "\n".join(["starting", *log(NOISE[name]), "40 done in 1.2s"])
    sent = session.bash("make", text)
    assert (sent.reasons, sent.gaps) == ({"noise"}, [(2, 41)])
    assert session.restored(sent.text) == text


@pytest.mark.parametrize(
    "line", ["warning: unused variable `x`", "Downloading foo: error 503, retrying", "test a::b ... ignored"]
)
def test_anything_else_among_the_chatter_stays(line):
    chatter = log(NOISE["cargo"])
    sent = Session().bash("cargo build", "\n".join([*chatter[:20], line, *chatter[20:]]))
    assert len(sent.gaps) == 2
    assert f"\n{line}\n" in sent.text


@pytest.mark.parametrize("separator", ["\r", "\n"])
def test_progress_keeps_its_last_state(separator):
    text = "Cloning\n" + separator.join(f"Receiving objects: {share}% ({share}/100)" for share in range(101)) + "\ndone"
    sent = Session().bash("git clone x", text)
    assert len(sent.text) < 250
    assert sent.text.endswith(f"]{separator}Receiving objects: 100% (100/100)\ndone")


def test_a_long_run_of_one_line_keeps_one_copy():
    sent = Session().bash("./serve", "waiting for the database\n" * 60 + "ready")
    assert sent.gaps == [(2, 60)]


@pytest.mark.parametrize("command", ["cat expected.txt", "grep PASSED run.log"])
def test_what_was_read_or_searched_for_is_not_noise(command):
    assert Session().bash(command, "\n".join(log(NOISE["pytest"]))).is_whole


def test_without_a_shell_a_repeat_shows_the_noise():
    session, text = Session(has_shell=False), "\n".join(log(NOISE["go"]))
    assert "repeat this call (" in session.run("run_tests", {"all": True}, text).text
    assert session.run("run_tests", {"all": True}, text).is_whole


def diff(name, count=60):
    header = [f"diff --git a/{name} b/{name}", "index 1..2 100644", f"--- a/{name}", f"+++ b/{name}"]
    return "\n".join([*header, "@@ -1,0 +1,60 @@", *log(f'+entry = "{name} {{}}"', count)])


def test_a_lock_files_hunks_go_and_its_header_stays():
    sent = Session().bash("git diff", "\n".join([diff("Cargo.lock"), diff("Cargo.toml")]))
    assert sent.gaps == [(5, 65)]
    assert sent.text.endswith(diff("Cargo.toml"))


@pytest.mark.parametrize(
    ("task", "command", "count"),
    [("Check uv.lock.", "git diff", 60), ("Go.", "git diff uv.lock", 60), ("Go.", "git diff", 30)],
)
def test_a_lock_file_stays_if_it_was_asked_for_or_changed_little(task, command, count):
    assert Session(task=task).bash(command, diff("uv.lock", count)).is_whole
