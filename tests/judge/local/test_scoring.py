import asyncio

import pytest

from judge.local import LocalJudge, scoring
from judge.local.model import dump_model
from judge.protocol import LEVELS, Batch
from tests.support.batches import batch_of
from tests.support.planning import Session, source

LINES = source(12)
TEXT = "\n".join(LINES)


class Local:
    def __init__(self, level="careful", model=None):
        self.judge = LocalJudge(model)
        self.tolerance = self.judge.tolerance(level)

    def __call__(self, batch):
        return asyncio.run(self.judge.score(batch)).scores


@pytest.fixture
def reckless(tmp_path):
    """A model that finds nothing needed, so that only the guards keep anything."""
    path = tmp_path / "reckless.json"
    path.write_text(dump_model([-20.0]))
    return Local(model=path)


def kept(sent):
    return [line for line in sent.text.split("\n") if not line.startswith("[limpet: ")]


def test_every_span_gets_the_same_probability_each_time():
    first, second = (Local()(batch_of(TEXT, TEXT.upper())) for _ in range(2))
    assert first == second
    assert len(first) == sum(len(survey.spans) for survey in batch_of(TEXT, TEXT.upper()).surveys)
    assert all(0 <= score <= 1 for score in first.values())


def test_matches_in_a_file_already_read_go_and_new_code_stays():
    session = Session(Local())
    assert session.read("src/a.py", LINES).is_whole
    old = [f"src/a.py:{at}:{line}" for at, line in enumerate(LINES, 1) if "total" in line]
    new = [f"src/b.py:{at}:def settle_{at}(total, rate_{at}):" for at in range(1, 9)]
    assert kept(session.bash("rg -n total", "\n".join(old + new))) == [old[0], *new]


def test_a_diff_of_the_agents_own_edit_goes():
    session = Session(Local())
    session.run("Write", {"file_path": "a.py", "content": TEXT}, "Done.")
    sent = session.bash("git diff", "\n".join(["diff --git a/a.py b/a.py", *("+" + line for line in LINES)]))
    assert kept(sent) == ["diff --git a/a.py b/a.py"]


def test_a_second_run_in_another_order_shows_what_changed_and_how_it_ended():
    lines = [f"checked the totals of region {name} against the ledger" for name in "abcdefghijklmnopqrstuvwxyz"]
    session = Session()
    session.bash("./check", "\n".join(lines))
    session.judge = Local()
    changed = "region_42 is off by cents_17"
    sent = session.bash("./check --again", "\n".join([*lines[:12:-1], changed, *lines[12::-1]]))
    assert kept(sent) == [changed, *lines[2::-1]]


def test_each_level_cuts_more_than_the_one_before(tmp_path):
    model = tmp_path / "one in fifty.json"
    model.write_text(dump_model([-3.9]))
    text = "\n".join(f"{'x' * width} {number:02}" for width in (22, 45, 90) for number in range(40))
    sizes = [len(Session(Local(level, model)).bash("cat a.py", text).text) for level in LEVELS]
    assert sizes[0] > sizes[1] > sizes[2]


def test_a_cut_file_still_reads_as_an_outline(reckless):
    sent = Session(reckless).bash("cat a.py", TEXT)
    assert kept(sent) == [line for line in LINES if line.startswith("def ")]


def test_a_cut_log_keeps_its_warnings_and_its_end(reckless):
    lines = [f"copied the asset with the number {number} into place" for number in range(60)]
    warnings = ["warning: slow disk", "a.py:3: DeprecationWarning: old call"]
    assert kept(Session(reckless).bash("make", "\n".join(lines[:30] + warnings + lines[30:]))) == warnings + lines[-3:]


@pytest.mark.parametrize("named", ["a.py", "`src/a.py`.", "@src/a.py", "/elsewhere/src/a.py:12"])
def test_a_file_that_the_human_named_stays(reckless, named):
    assert Session(reckless, task=f"Look at {named}").read("/shop/src/a.py", LINES).is_whole


def test_a_namesake_in_another_folder_is_not_the_named_file(reckless):
    assert not Session(reckless, task="Look at docs/a.py").read("/shop/src/a.py", LINES).is_whole


def test_a_file_that_the_agent_changed_or_means_to_change_stays(reckless):
    session = Session(reckless)
    session.run("Edit", {"file_path": "/shop/a.py", "new_string": "pass"}, "Done.")
    session.say("assistant", "Next I will update b.py.")
    sent = [session.read(f"/shop/{name}.py", source(12, name)) for name in "abc"]
    assert [one.is_whole for one in sent] == [True, True, False]


def test_a_narrow_range_stays(reckless):
    assert Session(reckless).read("a.py", LINES[:80], offset=100, limit=80).is_whole
    assert Session(reckless).bash("sed -n '1,80p' a.py", "\n".join(LINES[:80])).is_whole
    assert not Session(reckless).bash("sed -n '1,200p' a.py", TEXT).is_whole


def test_beside_a_narrow_range_only_matches_go(reckless):
    matches = [f"b.py:{at}:{line}" for at, line in enumerate(source(8, "other"), 1)]
    sent = Session(reckless).bash("sed -n '1,48p' a.py; rg -n x", "\n".join(LINES[:48] + matches))
    assert kept(sent) == [*LINES[:48], matches[0]]


@pytest.mark.parametrize("task", ["What is keep_days set to?", "How long is the retention period?"])
def test_what_answers_the_humans_question_stays(reckless, task):
    answer = "    keep_days = 30  # the retention period"
    assert answer in Session(reckless, task=task).bash("cat a.py", "\n".join([*LINES[:65], answer, *LINES[65:]])).text


def test_lines_beyond_the_work_limit_stay(reckless, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_LINES", 30)
    first, second = Session(reckless).parallel(
        [("Bash", {"command": f"cat {name}"}, ["\n".join(source(12, name))]) for name in "ab"]
    )
    assert (first.gaps[-1][1], second.is_whole) == (36, True)


async def test_other_tasks_run_while_a_large_result_is_judged():
    judging, turns = asyncio.create_task(LocalJudge().score(batch_of("\n".join(source(200))))), 0
    while not judging.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 15
    assert judging.result().scores


async def test_an_empty_batch_has_no_scores():
    assert (await LocalJudge().score(Batch(Session().context, [], 0))).scores == {}


SENTENCES = [f"The reviewer thinks that the {word} is a risk to the release." for word in map(str, range(10, 70))]
RECORDS = [line.replace(" ", "|") for line in SENTENCES]


@pytest.mark.parametrize(
    ("tool", "given", "lines", "times"),
    [
        ("Bash", {"command": "./report"}, RECORDS, 1),
        ("Bash", {"command": "./report"}, SENTENCES, 2),
        ("Bash", {"command": "cat notes.md"}, RECORDS, 2),
        ("Bash", {"command": "rg risk src"}, RECORDS, 2),
        ("Bash", {"command": "rg risk node_modules/x"}, RECORDS, 1),
        ("exec_command", {"cmd": "./report"}, RECORDS, 1.4),
    ],
)
def test_a_new_line_counts_for_more_where_a_miss_costs_more(tmp_path, tool, given, lines, times):
    model = tmp_path / "even.json"
    model.write_text(dump_model([0.0]))
    session = Session(Local(model=model))
    [survey] = session.survey([(tool, given, ["\n".join(lines)])])
    session.judge(Batch(session.context, [survey], 60_000))
    assert survey.line_scores[30] == pytest.approx(1 - 0.5**times)
