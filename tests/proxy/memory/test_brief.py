import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.memory.brief import Instruction, compose, tokens_in
from proxy.memory.notes import KINDS, Note
from tests.support.memory import say


def sections(brief):
    found = {}
    for line in brief.lines:
        found.setdefault(line.section, []).append(line.text)
    return found


def todos(memory, session, **steps):
    listed = [{"content": step.replace("_", " "), "status": status} for step, status in steps.items()]
    return say(
        memory, json.dumps({"todos": listed}), kind="call", tool="TodoWrite", conversation=session, session=session
    )


def note(number, kind, text):
    return Note(number, 1, kind, text, "agent", number, (), "current", None)


def test_it_separates_done_open_and_next_and_cites_each_line(memory):
    say(memory, "Finish the export, and never push to main.", "yes")
    say(memory, "x" * 30_000, kind="result")
    plan = todos(
        memory, "s", fix_rounding="completed", write_docs="pending", export_refunds="in_progress", add_tests="pending"
    )
    todos(memory, "s/subagent", look_around="pending")
    memory.add_note("done", "Add tests.", "agent")
    brief = memory.handoff()
    assert sections(brief) == {
        "next": ["export refunds"],
        "open": ["write docs"],
        "done": ["Add tests.", "fix rounding"],
        "instruction": ["Finish the export, and never push to main."],
    }
    assert f"## Next\n- export refunds [{plan}]" in brief.text
    assert 10_000 < brief.replay_tokens < 10_500
    assert brief.text.endswith(f"About {tokens_in(brief.text)} tokens; a full replay: about {brief.replay_tokens:,}.")


def test_the_plan_settles_open_work_that_it_has_finished(memory):
    memory.add_note("open", "Fix the rounding.", "agent")
    todos(memory, "s", fix_the_rounding="completed")
    assert sections(memory.handoff()) == {"done": ["fix the rounding"]}


@pytest.mark.parametrize("successor", ["The queue is Kafka.", "The queue is Kafka, not RabbitMQ."])
def test_an_instruction_does_not_bring_back_a_superseded_decision(memory, successor):
    say(memory, "The queue should be RabbitMQ. Keep the API stable.")
    memory.add_note("decision", "The queue is RabbitMQ.", "agent")
    new = memory.add_note("decision", successor, "agent", supersedes=["n1"])
    assert sections(memory.handoff())["instruction"] == ["(Changed since: see n2.) Keep the API stable."]
    memory.notes.delete([new])
    assert "RabbitMQ" not in memory.handoff().text


def test_a_citation_ties_a_paraphrase_to_the_decision(memory):
    memory.add_note("decision", "Use the rabbit broker.", "agent", sources=[say(memory, "Go with AMQP for messaging.")])
    memory.add_note("decision", "Use Kafka.", "agent", supersedes=["n1"])
    assert "AMQP" not in memory.handoff().text


def test_a_pasted_brief_is_no_instruction(memory):
    memory.add_note("fact", "The port is 8080.", "agent")
    say(memory, f"{memory.handoff().text}\nNow add the health check.")
    assert sections(memory.handoff())["instruction"] == ["Now add the health check."]


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sampled_from(KINDS), st.text("aé漢 ", min_size=1, max_size=300)), max_size=25),
    st.integers(150, 1_500),
)
def test_it_never_passes_its_budget_and_says_what_it_left_out(written, budget):
    notes = [note(number, kind, f"{number} {text}") for number, (kind, text) in enumerate(written)]
    brief = compose(notes, [], [Instruction("r1", "word " * 5_000)], 10**7, budget)
    assert brief.tokens == tokens_in(brief.text) <= budget
    assert len(brief.lines) + brief.left_out == len(notes) + 1
    assert re.findall(r"(\d+) more did not fit", brief.text) == ([str(brief.left_out)] if brief.left_out else [])


def test_a_long_section_does_not_crowd_out_the_rest():
    notes = [note(0, "decision", "Use CSV."), *(note(n, "done", f"Finished chore {n}.") for n in range(1, 150))]
    kept = sections(compose(notes, [], [], None, 200))
    assert (kept["decision"], kept["done"][-1]) == (["Use CSV."], "Finished chore 149.")


def test_what_an_earlier_release_took_for_the_humans_words_is_no_instruction(memory):
    say(memory, "<system_instruction>You are in an app.</system_instruction>\nRound the totals up.")
    say(memory, "<command-name>/clear</command-name>", "<recommended_plugins>Totals plugin</recommended_plugins>")
    say(memory, "Generate a concise, single-line task title. Do not answer the request. Totals.", conversation="two")
    assert sections(memory.handoff()) == {"instruction": ["Round the totals up."]}
    assert len(memory.search("totals", kind="human")) == 1
    assert sorted(hit.kind for hit in memory.search("totals")) == ["client", "client", "human"]
