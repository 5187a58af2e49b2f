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
FILES = [f"lib/{first}{second}/{third}.zed" for first in "abcde" for second in "mnop" for third in ("in", "out", "mid")]
UNKNOWN_TOOLS = ["übersetze {} für das Ziel laden", "正在编译 {} 完成", "weave {} -> done (cached)"]


def log(form, count=40):
    return [form.format(number) for number in range(count)]


def run(command, lines, **session):
    return Session(**session).bash(command, "\n".join(["starting", *lines, "", "summary", "40 done in 1.2s"]))


@pytest.mark.parametrize("name", NOISE)
def test_chatter_goes_below_the_gate_and_the_summary_stays(name):
    session, text = Session(), "\n".join(["starting", *log(NOISE[name]), "summary", "40 done in 1.2s"])
    sent = session.bash("make", text)
    assert (sent.reasons, sent.gaps) == ({"noise"}, [(2, 41)])
    assert session.restored(sent.text) == text


def test_a_marker_counts_what_it_hides():
    assert (
        "(40 passing tests)" in run("go test ./...", log("=== RUN   TestCase{0}\n--- PASS: TestCase{0} (0.00s)")).text
    )


@pytest.mark.parametrize("form", UNKNOWN_TOOLS)
def test_an_unknown_tools_pattern_goes_and_leaves_an_example(form):
    sent = run("./build.sh", [form.format(name) for name in FILES])
    assert sent.gaps == [(3, 61)]
    assert f'(59 lines like "{form.split()[0]} *' in sent.text


@pytest.mark.parametrize("form", UNKNOWN_TOOLS)
@pytest.mark.parametrize("copies", [1, 3, 8])
@pytest.mark.parametrize("odd", ["Abbruch: {} ist kaputt", "无法写入 {}", "LAST WORD", "MORE WORDS"])
def test_a_rare_line_stays_in_any_language_however_like_the_rest(form, odd, copies):
    changed = {"LAST WORD": form.rpartition(" ")[0] + " kaputt", "MORE WORDS": form + " nach drei Versuchen"}
    rare = [changed.get(odd, odd).format(name) for name in FILES[:copies]]
    lines = [form.format(name) for name in FILES]
    for place, line in enumerate(rare):
        lines.insert(10 + 6 * place, line)
    sent = run("make", lines)
    assert sent.gaps
    assert set(rare) <= set(sent.lines)


@pytest.mark.parametrize(
    "line",
    [
        "warning: unused variable `x`",
        "Downloading foo: error 503, retrying",
        "test a::b ... ignored",
        "   Compiling ledger v1.2.3: Prüfsumme ungültig",
        "ok 7 refunds # SKIP no card",
        "ok  \tshop\t0.1s\tcoverage: 45.0% of statements",
    ],
)
def test_anything_else_among_the_chatter_stays(line):
    chatter = log(NOISE["cargo"])
    sent = run("cargo build", [*chatter[:20], line, *chatter[20:]])
    assert len(sent.gaps) == 2
    assert line in sent.lines


@pytest.mark.parametrize(
    "form",
    ["npm warn deprecated package-{}: use another", "shop/cart.py:{}:80: E501 line too long", "    at step{} (node)"],
)
def test_distinct_warnings_and_findings_all_stay_however_alike(form):
    assert run("npm run lint", log(form, 80)).is_whole


def test_a_warning_is_shown_once():
    sent = run("make", log("ld: warning: the library is old\n   Compiling crate-{} v1.0.0"))
    assert sent.text.count("the library is old") == 1


@pytest.mark.parametrize(
    "command",
    [
        *(
            "./fleet versions",
            "./fleet check",
            "sqlite3 test.db 'select 1'",
            "kubectl logs build",
            "npm ls",
            "cat a.txt",
        ),
        *("grep PASSED run.log", "pytest --collect-only", "docker logs tests", "python report.py", "make report"),
    ],
)
def test_passing_tests_need_a_command_that_runs_tests(command):
    assert run(command, log(NOISE["jest"])).is_whole


@pytest.mark.parametrize(
    "command",
    [
        *(
            "npm test",
            "uv run pytest -v",
            "timeout 60 python3 -m pytest",
            "cd web && pnpm run test:unit 2>&1 | tail -90",
        ),
        *("./scripts/run_tests.sh", "docker compose exec -T pytest", "git commit -m 'Tidy'", "gh run view 7 --log"),
    ],
)
def test_tests_are_known_behind_wrappers_hooks_and_ci(command):
    assert run(command, log(NOISE["jest"])).gaps


def test_rows_of_a_query_are_no_progress_even_in_a_build():
    assert run("cargo run", log("db-{}|45%|eu-west|primary|2026-01-02")).is_whole


def test_rows_that_differ_only_before_a_bar_are_no_copies():
    assert run("make", [f"{name:20} | healthy and serving" for name in FILES]).is_whole


@pytest.mark.parametrize("news", ["update available", "veraltet"])
def test_a_tick_before_bad_news_stays(news):
    rows = [f"✓ service-{n} installed 2.{n} {news if n % 9 == 4 else 'current'}" for n in range(60)]
    assert run("make check", rows).text.count(news) == 7


@pytest.mark.parametrize("command", ["go test -v -run TestCheckoutTotals ./...", "go test -run=CheckoutTotals ./shop"])
def test_tests_that_the_command_names_are_seen_to_run(command):
    assert run(command, log(NOISE["go"])).is_whole


def test_a_test_that_the_agent_has_just_written_is_seen_to_run():
    session = Session()
    session.run("Edit", {"file_path": "tests/test_shop.py", "new_string": "def test_case_21():\n    pass"}, "Done.")
    assert NOISE["pytest"].format(21) in session.bash("pytest -v", "\n".join(log(NOISE["pytest"]))).lines


@pytest.mark.parametrize(
    ("task", "form"),
    [("Which tests are slow?", NOISE["go"]), ("Tell me the cache hits.", "shop says cache hits {} now")],
)
def test_what_the_human_asks_about_stays(task, form):
    assert run("go test -v ./...", log(form)).gaps
    assert run("go test -v ./...", log(form), task=task).is_whole


def test_a_short_failure_keeps_its_list():
    text = "\n".join(f"Would reformat the file {name}" for name in FILES[:40])
    assert Session().bash("make lint", text, flagged=True).is_whole


@pytest.mark.parametrize("separator", ["\r", "\n"])
def test_progress_keeps_its_last_state(separator):
    text = "Cloning\n" + separator.join(f"Receiving objects: {share}% ({share}/100)" for share in range(101))
    sent = Session().bash("git clone x", text + "\nResolving\ndone")
    assert len(sent.text) < 250
    assert f"]{separator}Receiving objects: 100% (100/100)\n" in sent.text


def test_a_redrawn_line_inside_a_gap_comes_back_with_its_carriage_returns():
    bar = "\r".join(f"Receiving objects: {share}%" for share in range(5))
    session, text = (
        Session(),
        "\n".join(["starting", *log(NOISE["cargo"]), bar, *log(NOISE["pytest"]), "summary", "done"]),
    )
    sent = session.bash("make", text)
    assert sent.gaps == [(2, 82)]
    assert session.restored(sent.text) == text


def test_a_long_run_of_one_line_keeps_one_copy():
    assert run("npm start", ["waiting for the database"] * 60).gaps == [(3, 61)]


def test_a_second_run_that_differs_only_in_times_points_to_the_first():
    steps = ["fetch the sources", "unpack", "ask for a runner now", "set the path of the tools up", "warm it", "go on"]

    def ci_log(minute):
        return (
            "\n".join(f"2026-01-02T03:{minute}:05.1234567Z {step} {'.' * 40} in {minute}ms" for step in steps)
            + "\na\nb"
        )

    session = Session()
    session.bash("gh run view 1 --log", ci_log(10))
    assert (
        "of `gh run view 1 --log` above, 1 call back, but for times"
        in session.bash("gh run view 2 --log", ci_log(20)).text
    )


def test_a_run_long_ago_is_not_pointed_to():
    session, words = (
        Session(),
        [f"step {name} is done after some work in " for name in ("a", "b c", "d e f", "g h i j")],
    )
    session.bash("make", "\n".join([*(f"{line * 4} 1ms" for line in words), "a", "b"]))
    for number in range(30):
        session.bash(f"echo {number}", "ok")
    assert session.bash("make all", "\n".join([*(f"{line * 4} 2ms" for line in words), "a", "b"])).is_whole


def test_the_echo_of_an_api_write_points_to_the_call():
    body = "\n".join(f"Point {number} of the plan is agreed by everyone." for number in range(20))
    sent = Session().run("mcp__tracker__create_issue", {"body": body}, f"Created issue 12\n{body}")
    assert (sent.lines[0], sent.gaps) == ("Created issue 12", [(2, 21)])


def test_without_a_shell_a_repeat_shows_the_noise():
    session, text = Session(has_shell=False), "\n".join(log(NOISE["go"]))
    assert "repeat this call (" in session.run("run_tests", {"all": True}, text).text
    assert session.run("run_tests", {"all": True}, text).is_whole


def test_a_withheld_kind_is_not_cut():
    assert run("make", log(NOISE["cargo"]), withheld={"by-product"}).is_whole
