"""What real conversations do: edits by the client, forks, increments, second tries and a lost store."""

import json

import pytest

from tests.support.dialogue import RECALL, Dialogue, post, source
from tests.support.increments import incremental


def prefixes(report):
    return [one.client_edit or one.prefix for one in report.recordings[0].requests]


async def test_a_run_that_replays_no_omission_is_vacuous(start, simulator, live):
    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url)
        await talk.read("alpha")
        await post(proxy.url + "/v1/messages/count_tokens", talk.body, talk.headers)
    report = live.audit()
    assert (report.verdict, report.is_ok, report.total("omissions")) == ("vacuous", True, 1)


async def test_what_the_provider_ignores_is_no_edit(start, simulator, live):
    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url)
        await talk.read("alpha")
        talk.history[0]["content"] = [{"text": " Fix the bug.\n", "type": "text"}]
        talk.history[2]["content"][0]["cache_control"] = {"type": "ephemeral"}
        await talk.read("beta")
        await Dialogue(simulator, proxy.url).read("gamma")
    assert live.audit().verdict == "pass"
    assert "client_edit" not in {one.prefix for one in live.audit().recordings[0].requests}


@pytest.mark.parametrize(
    ("edit", "where"),
    [
        (lambda talk: talk.fields.update(system="New rules."), "system"),
        (lambda talk: talk.fields.update(tools=talk.body["tools"][:1]), "tools"),
        (lambda talk: talk.history[0].update(content="Fix another bug."), "messages.0.content.0"),
        (lambda talk: talk.history[1]["content"][2]["input"].update(command="ls"), "messages.1.content.2"),
    ],
)
async def test_a_clients_edit_and_the_reasoning_that_it_loses_are_not_ours(start, simulator, live, edit, where):
    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url)
        await talk.read("alpha")
        await talk.read("beta")
        edit(talk)
        assert (await talk.send()).status == 400
    report = live.audit()
    assert (report.verdict, report.total("moves"), prefixes(report)[4]) == ("pass", 0, where)
    assert report.total("client_losses") == 2  # The first try, and the second with the originals.


@pytest.mark.parametrize("dialect", ["messages", "responses", "chat"])
async def test_a_lost_store_fails_although_each_request_is_in_order(start, simulator, live, dialect):
    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url, dialect)
        await talk.read("alpha")
        await talk.say("Go on.")
    async with start("another store") as proxy:
        talk.url = proxy.url
        await talk.send()
    assert live.first_violation()[:2] == ("prefix", 4)


async def test_a_return_to_the_originals_is_a_move_on_its_own_branch(start, simulator, live):
    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url)
        await talk.read("alpha")
        branch = talk.fork()
        talk.url = simulator.url
        await talk.say("Go on.")
        talk.url = proxy.url
        await talk.read("beta")
        await branch.send()
    report = live.audit()
    assert (report.verdict, report.total("moves")) == ("pass", 1)
    assert prefixes(report) == ["first", "stable", "stable", "moved", "stable", "stable"]


@pytest.mark.parametrize(
    ("dialect", "options"),
    [("messages", {"clear_tool_uses": "reject"}), ("responses", {"bind_reasoning": True})],
)
async def test_a_move_that_is_rejected_and_undone(start, simulator, live, dialect, options):
    for name, value in options.items():
        setattr(simulator.options, name, value)
    async with start(policy="epoch", judge=None, epoch_keep_results=1, epoch_clear_tokens=3_000) as proxy:
        talk = Dialogue(simulator, proxy.url, dialect)
        for name in ("alpha", "beta", "gamma", "delta", "epsilon"):
            await talk.run(f"python generate.py {name}", source(name))
    report = live.audit()
    assert report.is_ok
    assert [one.status for one in report.recordings[0].requests if one.prefix == "moved"] == [400, 200]


@pytest.mark.parametrize("way", ["websocket", "http", "thread"])
async def test_a_full_resend_is_compared_with_the_increments_before_it(start, simulator, live, way):
    async with start() as proxy, incremental(simulator, proxy, way) as talk:
        await talk.read("alpha")
        await talk.read("beta")
        talk.start_over()
        await talk.ask()
    report = live.audit()
    assert (report.verdict, report.total("replayed"), set(prefixes(report)[2:])) == ("pass", 2, {"stable"})
    last = report.total("requests")
    live.replace(last, "forwarded", "'beta 0 3'", "'beta 0 4'")
    assert live.first_violation()[:2] == ("prefix", last)


async def test_an_increment_on_unknown_history_is_unchecked(start, simulator, live):
    first = await post(simulator.url + "/v1/responses", {"model": "gpt-6.3-astra", "input": "Hello."})
    async with start() as proxy:
        body = {"model": "gpt-6.3-astra", "input": "Again.", "previous_response_id": first.json["id"]}
        await post(proxy.url + "/v1/responses", body)
    assert prefixes(live.audit()) == ["unchecked"]


async def test_cuts_and_recalls_inside_json_and_beside_reminders(start, simulator, live):
    def wrapped(text):
        parts = [" \n", "<system-reminder>Hm.</system-reminder>", "\n " + json.dumps({"exit_code": 0, "output": text})]
        return [{"type": "input_text", "text": part} for part in parts]

    async with start() as proxy:
        talk = Dialogue(simulator, proxy.url, "responses")
        cut = await talk.run("cat alpha.py", wrapped(source("alpha").replace(")\n", ')  # "\\\t\xe9\ud83c\n')))
        command = RECALL.search(cut)[0]
        assert "alpha_step_5" in await talk.run(f"echo {command}", wrapped(command + "\n"))
    assert live.audit().verdict == "pass"
