"""Each real client carries out the toolbox's calls, straight against the simulator."""

import pytest

from bench.clients import ClaudeCode, Codex, Edit, Opencode, ReadFile, Search, Shell, Write, toolbox_for
from bench.simulator import Prompt, Reply, Simulator
from tests.support.clients import make_client, succeeded

READ, PART, SEARCH = ReadFile("a b.py"), ReadFile("a b.py", (3, 4)), Search("tw(o|ice)")
EDIT, WRITE, FAIL = Edit("a b.py", "two", '2 "é"'), Write("new.txt", "made\n"), Shell("cat new.txt; exit 3")
STEPS = [[READ, SEARCH], [PART], [EDIT], [WRITE], [FAIL]]


@pytest.mark.clients
@pytest.mark.parametrize(
    ("kind", "settings", "raw"),
    [
        pytest.param(ClaudeCode, {"subscription": True}, False, id="claude"),
        pytest.param(Codex, {}, False, id="codex-json"),
        pytest.param(Codex, {"provider": "builtin"}, True, id="codex-raw"),
        pytest.param(Codex, {"model": "gpt-5.5"}, False, id="codex-functions"),
        pytest.param(Opencode, {"dialect": "responses"}, False, id="opencode"),
    ],
)
def test_actions_are_carried_out_and_read_back(tmp_path, kind, settings, raw):
    def model(prompt):
        box = toolbox_for(prompt, client.workspace, raw=raw)
        return box.reply(*STEPS[prompt.turns]) if box and prompt.turns < len(STEPS) else Reply("Finished.")

    with Simulator(model) as simulator:
        client = make_client(kind, simulator.url, tmp_path, **settings)
        (client.workspace / "a b.py").write_text("\none\ntwo\nthree\n")
        run = succeeded(client.run("-a task that looks like a flag"), simulator)

    prompt = simulator.turns[-1].prompt
    box = toolbox_for(prompt, client.workspace, raw=raw)
    (read,), (part,), (search,), (edit,), (_,), (fail,) = (
        box.results(prompt, action) for action in (READ, PART, SEARCH, EDIT, WRITE, FAIL)
    )
    assert run.answer == "Finished." and run.session_id
    assert box.source(read).startswith("\none\ntwo\nthree")
    assert box.source(part).startswith("two\nthree")
    assert "a b.py:3:two" in box.output(search)
    assert "made" in box.output(fail)
    assert not box.failed(edit)
    assert box.failed(fail) == (not raw and kind is not Opencode)  # Those two do not show an exit status.
    assert (client.workspace / "a b.py").read_text() == '\none\n2 "é"\nthree\n'


def test_a_side_request_has_no_toolbox(tmp_path):
    assert toolbox_for(Prompt("chat", "any"), tmp_path) is None
