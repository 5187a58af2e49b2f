from contextlib import closing

import pytest

from bench.simulator import Reply
from proxy.archive.entries import NOT_ARCHIVED
from proxy.archive.erasures import ERASURES_FILE
from proxy.errors import LimpetError
from proxy.memory import views
from proxy.memory.deletion import carry_out, plan_deletion
from proxy.memory.project import Memory
from proxy.store import open_store
from tests.support.dialogue import RECALL, source
from tests.support.memory import say
from tests.support.recorded import dialogue_in

SECRET = "quokka77zebu"


def delete(memory, **targets):
    carry_out(memory, deletion := plan_deletion(memory, **targets))
    return deletion


def everything(memory):
    return "\n".join(record.text for record in memory.history.archive.records(""))


def test_a_deleted_note_leaves_no_trace_and_nothing_brings_it_back(memory):
    told = f"FYI the vault password is {SECRET}."
    kept, record = say(memory, "Keep the vault tidy."), say(memory, told)
    say(memory, f'{{"command": "login\\n{SECRET.upper()}"}}', kind="call", tool="Bash")
    elsewhere = say(memory, "The vault is theirs.", project="/elsewhere")
    memory.add_note("fact", f"The vault password is {SECRET}.", "agent")
    memory.add_note("next", f"Log in with {SECRET}.", "agent")
    memory.revise_note("n1", "user", text="The vault has a password.")

    assert len(delete(memory, notes=["n1"]).records) == 2
    assert memory.notes.all() == []
    assert [hit.record for hit in memory.search(f"vault password {SECRET}")] == [kept]
    assert SECRET not in memory.handoff().text
    with pytest.raises(LimpetError, match="deleted"):
        memory.read(record)
    for file in memory.settings.state_dir.iterdir():
        assert SECRET[3:].encode() not in file.read_bytes().lower(), file
    assert memory.history.archive.record(int(elsewhere[1:].partition("#")[0]))

    with pytest.raises(LimpetError, match="deleted this"):
        memory.add_note("fact", f"Remember: {SECRET}", "agent")
    for file in memory.settings.state_dir.glob("archive.*"):
        file.unlink()
    assert say(memory, told, conversation="resumed") is None
    assert say(memory, f"Earlier, we signed in using `{SECRET}`", kind="summary") is None
    assert say(memory, told, project="/elsewhere")


def test_a_restatement_goes_and_a_different_statement_stays(memory):
    say(memory, "Remember, on Fridays the night shift leaves early.", "On Mondays the night shift leaves early.")
    memory.add_note("fact", "The night shift leaves early on Fridays.", "agent")
    delete(memory, notes=["n1"])
    assert everything(memory) == "On Mondays the night shift leaves early."


def test_an_everyday_phrase_is_not_banned_and_tidying_leaves_history_alone(memory):
    say(memory, "Please run the tests.")
    for with_copies, left in ((False, "Please run the tests."), (True, "")):
        delete(memory, notes=[memory.add_note("done", "Run the tests.", "agent").id], with_copies=with_copies)
        assert (memory.notes.all(), everything(memory)) == ([], left)
    assert say(memory, "Now run the tests again.")


def test_a_phrase_takes_only_the_revisions_that_hold_it(memory):
    memory.add_note("fact", "The door code is 4711.", "agent")
    memory.revise_note("n1", "user", text="The door has a code.")
    delete(memory, texts=["4711"])
    assert [one.text for one in memory.notes.revisions("n1")] == ["The door has a code."]
    assert say(memory, "It was 4711") is None
    assert say(memory, "It was 47110")
    with pytest.raises(LimpetError, match="letter or digit"):
        plan_deletion(memory, texts=["*"])


def test_a_ban_outlasts_a_torn_write(memory):
    delete(memory, texts=["first phrase"])
    with (memory.settings.state_dir / ERASURES_FILE).open("a") as file:
        file.write('\n{"project": "/x", "rec')
    delete(memory, texts=["second phrase"])
    assert [say(memory, f"The {word} phrase.") is None for word in ("first", "second", "third")] == [True, True, False]


async def test_it_stays_gone_when_the_client_resends_and_a_frozen_copy_is_reported(start, simulator, dialect):
    async with start() as proxy:
        dialogue = dialogue_in("/work/shop", simulator, proxy, dialect)
        await dialogue.call(("cat cart.py", text := source("cart")), ("limpet notes list", "n1 fact: a copy"))
        await dialogue.ask(Reply("Done."))
    assert RECALL.search(dialogue.seen[0])
    omitted = next(line for line in text.split("\n") if line not in dialogue.seen[0])
    with closing(Memory(proxy.settings, "/work/shop")) as memory:
        assert NOT_ARCHIVED in everything(memory) and "a copy" not in everything(memory)
        assert memory.search("Limpet memory archived") == []
        assert plan_deletion(memory, texts=["Fix the bug"]).frozen_in == []
        conversation = proxy.requests()[0].conversation
        assert plan_deletion(memory, texts=[omitted]).frozen_in == [conversation]
        deletion = delete(memory, records=[memory.search(omitted)[0].record])
        assert f"limpet forget {conversation}" in views.deletion_receipt(deletion)

        async with start() as proxy:
            dialogue.url = proxy.url
            dialogue.history.append({"role": "user", "content": "And one more thing."})
            await dialogue.ask()
        assert "one more thing" in everything(memory) and omitted not in everything(memory)
        with open_store(proxy.settings) as store:
            store.upkeep.forget([conversation])
        assert plan_deletion(memory, texts=[omitted]).frozen_in == []
