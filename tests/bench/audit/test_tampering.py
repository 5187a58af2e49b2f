"""A good recording passes, and each way of spoiling it is caught and named."""

import json
import shutil

import pytest

ALPHA = {"messages": "messages.2.content.0", "responses": "input.4", "chat": "messages.2"}
every_dialect = pytest.mark.parametrize("dialect", list(ALPHA))


def checks(run):
    return {finding.check for finding in run.audit().violations}


@every_dialect
def test_a_good_recording_passes(recorded, dialect):
    report = recorded(dialect).audit()
    [recording] = report.recordings
    assert (report.verdict, report.total("omissions"), report.total("replayed")) == ("pass", 2, 4)
    assert [one.prefix for one in recording.requests] == ["first"] + ["stable"] * 5
    signed = [0] * 6 if dialect == "chat" else [0, 1, 1, 2, 2, 3]
    assert [one.signed_received for one in recording.requests] == signed
    assert [one.signed_forwarded for one in recording.requests] == signed


@every_dialect
def test_a_cut_that_is_not_replayed(recorded, dialect):
    run = recorded(dialect)
    shutil.copy(run.path(3, "received"), run.path(3, "forwarded"))
    assert run.first_violation() == ("prefix", 3, ALPHA[dialect])


@every_dialect
def test_a_kept_line_that_is_altered_the_same_way_every_time(recorded, dialect):
    run = recorded(dialect)
    for number in range(2, 7):
        run.replace(number, "forwarded", "'alpha 0 3'", "'alpha 0 4'")
    assert run.first_violation() == ("verbatim", 2, ALPHA[dialect])
    assert checks(run) == {"verbatim"}


@every_dialect
def test_a_cut_that_no_decision_authorises(recorded, dialect):
    run = recorded(dialect)
    run.change_file(run.decision(2), lambda decision: decision.update(edits=[]))
    assert run.first_violation() == ("decision", 2, ALPHA[dialect])


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda decision: decision.update(call_id="toolu_other"), "decision"),
        (lambda decision: decision["edits"][0].update(original="other text"), "decision"),
        (lambda decision: decision["edits"][0].update(core=3), "decision"),
        (lambda decision: decision["edits"][0].update(text="..."), "verbatim"),
        (lambda decision: decision["edits"][0].update(last=7), "verbatim"),
        (lambda decision: decision["edits"][0].update(reason="warning"), "verbatim"),
        (lambda decision: decision.update(marker_id="zzzz"), "verbatim"),
    ],
)
def test_a_decision_that_does_not_fit(recorded, change, check):
    run = recorded()
    run.change_file(run.decision(2), change)
    assert run.first_violation() == (check, 2, ALPHA["messages"])


def test_a_gap_that_starts_inside_a_line(recorded):
    def shorten(decision):
        edit = decision["edits"][0]
        edit.update(start=edit["start"] + 5, original=edit["original"][5:])

    run = recorded()
    run.change_file(run.decision(2), shorten)
    assert "cuts through a line" in run.audit().violations[0].message


def test_a_recall_that_gives_other_lines(recorded):
    run = recorded()
    path = run.decision(4, 1)
    path.write_text(path.read_text().replace("'alpha 5 3'", "'alpha 5 x'"))
    for number in (4, 5, 6):
        run.replace(number, "forwarded", "'alpha 5 3'", "'alpha 5 x'")
    assert run.first_violation() == ("verbatim", 4, "messages.4.content.0")


@pytest.mark.parametrize(
    ("change", "where"),
    [
        (lambda body: body.update(system="Be brief."), "system"),
        (lambda body: body["tools"].append({"name": "recall"}), "tools.2"),
        (lambda body: body.pop("cache_control"), "cache_control"),
        (lambda body: body.update(model=body.pop("model")), "the body"),
        (lambda body: body.update(max_tokens=999.0), "max_tokens"),
        (lambda body: body["messages"][5]["content"][2]["input"].update(x=1), "messages.5.content.2.input.x"),
        (lambda body: body["messages"][6]["content"][0].update(is_error=True), "messages.6.content.0.is_error"),
        (lambda body: body["messages"].append({"role": "user", "content": "Psst."}), "messages.7"),
        (lambda body: body.update(thinking={"block_binding": {"prefix_mismatch_behavior": "drop_block"}}), "thinking"),
        (lambda body: body.update(context_management={"edits": [{"type": "x"}]}), "context_management"),
    ],
)
def test_a_change_outside_tool_results(recorded, change, where):
    run = recorded()
    run.change(6, "forwarded", change)
    assert run.first_violation() == ("untouched", 6, where)


@pytest.mark.parametrize("number", [1, 6])
@pytest.mark.parametrize(("old", "new"), [(": 999", ":999"), ("Fix the", "F\\u0069x the"), ("{", '{"model": 1, ')])
def test_a_body_that_was_written_anew(recorded, number, old, new):
    run = recorded()
    run.replace(number, "forwarded", old, new)
    assert run.first_violation()[:2] == ("untouched", number)


def test_a_beta_that_nothing_needs(recorded):
    run = recorded()
    run.change(3, "request", lambda record: record.update(betas_added=["other"]))
    assert run.first_violation() == ("untouched", 3, "anthropic-beta")


@pytest.mark.parametrize(
    ("dialect", "change", "where"),
    [
        ("messages", lambda body: body["messages"][5]["content"][0].update(signature="x"), "messages.5.content.0"),
        ("messages", lambda body: body["messages"][5]["content"][0].update(thinking="x"), "messages.5.content.0"),
        ("messages", lambda body: body["messages"][5]["content"].pop(0), "messages.5.content.0"),
        ("responses", lambda body: body["input"][8].update(encrypted_content="x"), "input.8"),
    ],
)
def test_a_signed_block_that_is_changed_or_lost(recorded, dialect, change, where):
    run = recorded(dialect)
    run.change(6, "forwarded", change)
    assert run.first_violation() == ("signed", 6, where)


@pytest.mark.parametrize(
    "reported",
    [
        {"input_transformations": [{"type": "thinking_dropped", "path": "messages.1.content.0", "reason": "x"}]},
        {"input_transformations": [{"type": "thinking_mismatch_allowed", "path": "messages.1.content.0"}]},
        {"status": 400, "error": {"message": "The block is bound to a different conversation."}},
    ],
)
def test_a_reply_that_reports_lost_reasoning(recorded, reported):
    run = recorded()
    run.change(5, "reply", lambda reply: reply.update(reported))
    assert run.first_violation() == ("reasoning", 5, "messages.1.content.0")


@every_dialect
def test_a_move_is_counted_apart(recorded, dialect):
    report = recorded(dialect, "epoch").audit()
    assert report.is_ok
    assert (report.total("moves"), report.total("client_edits")) == (1, 0)
    assert [one.prefix for one in report.recordings[0].requests[4:]] == ["stable", "moved", "stable"]


@every_dialect
@pytest.mark.parametrize("numbers", [(6, 7), (7,)])
def test_a_move_that_is_not_recorded(recorded, dialect, numbers):
    run = recorded(dialect, "epoch")
    for number in numbers:
        run.change(number, "request", lambda record: record.update(marks=[]))
    check = "untouched" if (dialect, numbers) == ("messages", (6, 7)) else "prefix"
    assert run.first_violation()[:2] == (check, numbers[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body["context_management"]["edits"][0]["keep"].update(value=1),
        lambda body: body["context_management"]["edits"][0].update(clear_tool_inputs=True),
        lambda body: body.pop("context_management"),
    ],
)
def test_a_provider_edit_that_lets_the_boundary_drift(recorded, change):
    run = recorded("messages", "epoch")
    run.change(7, "forwarded", change)
    assert run.first_violation() == ("prefix", 7, "context_management")


def test_a_move_permits_no_other_edit(recorded):
    run = recorded("messages", "epoch")
    run.change(7, "forwarded", lambda body: body["context_management"]["edits"].append({"type": "compact_20260112"}))
    assert run.first_violation() == ("untouched", 7, "context_management")


@pytest.mark.parametrize(
    ("added", "declared"),
    [
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, {"context_edits": ["compact_20260112"]}),
        ({"context_management": [{"type": "compaction"}]}, {"context_edits": ["compaction"]}),
        (
            {"thinking": {"block_binding": {"prefix_mismatch_behavior": "error"}}},
            {"fields": ["thinking.block_binding"]},
        ),
    ],
)
def test_an_arm_may_add_what_it_declares_and_nothing_else(recorded, added, declared):
    run = recorded()
    run.change(6, "forwarded", lambda body: body.update(added))
    assert checks(run) == {"untouched"}
    (run.folder.parent / "audit.json").write_text(json.dumps(declared))
    assert checks(run) == set()
    run.change(6, "forwarded", lambda body: body.update(max_tokens=5))
    assert run.first_violation() == ("untouched", 6, "max_tokens")


def test_history_cannot_be_declared_away(recorded):
    run = recorded()
    (run.folder / "audit.json").write_text('{"fields": ["tools"]}')
    run.change(6, "forwarded", lambda body: body["tools"].pop())
    assert run.first_violation() == ("untouched", 6, "tools.1")
