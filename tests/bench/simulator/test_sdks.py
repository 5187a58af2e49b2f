import pytest

from bench.simulator import Call, Reply, scripted
from tests.support.sdk_agents import AGENTS, chat_agent


@pytest.mark.parametrize("agent", AGENTS)
def test_the_official_sdks_stream_a_tool_loop(simulator, agent):
    commands = ['a long command with "quotes", é and 🐚 in several deltas', "second", "third"]
    first, second, third = (Call("Bash", {"command": command}) for command in commands)
    simulator.model = scripted(
        Reply("Two at once.", [first, second], redacted=True),
        Reply(calls=[third]),
        lambda prompt: Reply(" | ".join(result.text for result in prompt.results)),
    )
    assert agent(simulator.url, lambda given: given["command"].upper()) == " | ".join(commands).upper()
    assert simulator.log[-1].signed_in == sum(received.signed_out for received in simulator.log[:-1])
    assert (simulator.log[-1].signed_in > 0) == (agent is not chat_agent)
