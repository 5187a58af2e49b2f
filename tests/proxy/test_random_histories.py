"""Whatever a client and its user do, a result is forwarded in one form only and signed reasoning stays valid."""

import random
from contextlib import AsyncExitStack

import pytest

from tests.support.dialogue import RECALL, Dialogue, ScriptedJudge, source

STEPS = ["read"] * 4 + ["parallel", "again", "recall", "say", "retry", "rewind", "fork", "restart", "idle"]


def random_settings(chance, simulator, policies):
    return {
        "policy": chance.choice(policies),
        "judge": chance.choice([None, *(ScriptedJudge(wanted=(f"_step_{n}(",)) for n in range(3))]),
        "gate_tokens": chance.choice([0, 0, 5_000]),
        "min_result_chars": chance.choice([0, 500, 5_000]),
        "protect_paths": chance.choice([(), ("*1.py",)]),
        "epoch_keep_results": chance.choice([1, 3]),
        "epoch_clear_tokens": chance.choice([None, 4_000]),
        "hooks": {"clock": simulator.clock.now},
    }


async def take_step(step, talk, chance):
    name = f"file{chance.randrange(6)}"
    text = source(name, chance.choice([1, 6, 9]))
    if step in ("read", "again"):
        await talk.call((f"cat {name}.py" if step == "read" else "make report", text))
    elif step == "parallel":
        await talk.call((f"cat {name}.py", text), ("cat copy.py", text), ("ls", "a\nb"))
    elif step == "recall" and (markers := [found[0] for seen in talk.seen for found in RECALL.finditer(seen)]):
        marker = chance.choice(markers)
        await talk.call((f"echo {marker}", marker))
    elif step == "say":
        await talk.say(f"Now {name}.")
    elif step == "idle":
        talk.simulator.clock.advance(5_000)


@pytest.mark.parametrize(("seed", "with_epoch"), [(1, False), (2, False), (3, True)])
async def test_forwarded_history_never_changes(start, simulator, dialect, seed, with_epoch):
    chance = random.Random(f"{dialect} {seed}")
    policies = ["epoch"] * 4 + ["off"] if with_epoch else ["sticky"] * 4 + ["dedupe", "shadow", "off"]
    forms, bodies = {}, {}
    async with AsyncExitStack() as running:
        proxy = await running.enter_async_context(start(policy=policies[0], hooks={"clock": simulator.clock.now}))
        talk = Dialogue(simulator, proxy.url, dialect)
        past = [talk.fork()]
        await talk.read("start")
        for step in chance.choices(STEPS, k=50):
            if step == "restart":
                await running.aclose()
                proxy = await running.enter_async_context(start(**random_settings(chance, simulator, policies)))
            elif step in ("rewind", "fork"):
                talk = chance.choice(past[-4:] if step == "rewind" else past).fork()
            talk.url = proxy.url
            await take_step(step, talk, chance)
            assert (await talk.send()).status == 200, talk.last.body
            past.append(talk.fork())
            sent = simulator.log[-1]
            assert bodies.setdefault(repr(talk.history), sent.raw) == sent.raw
            for result in () if with_epoch else sent.prompt.results:
                assert forms.setdefault(result.call.id, result.text) == result.text
        rows = proxy.requests()
    assert not any(received.binding_mismatches for received in simulator.log)
    assert {row.prefix for row in rows} <= {"first", "stable", *(["moved"] if with_epoch else [])}
    assert any(row.saved_chars for row in rows)
