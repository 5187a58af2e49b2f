"""In front of a real inference server, whose own prefix cache shows whether history stayed the same."""

import json
from itertools import pairwise

import pytest

from tests.support.dialogue import PATHS, post
from tests.support.llama import llama_server
from tests.support.proxy import ProxyProcess

pytestmark = pytest.mark.llama

OUTPUT = "".join(f"entry {number} of the ledger, worth {number * 37} in all\n" for number in range(60))
CLOSING_TOKENS = 32
"""What a chat template puts after the last message, which the next request does not repeat."""


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as url:
        yield url


def step(dialect, number):
    """A call to the shell, and its result. Each is a copy of the first, so Limpet cuts all the others."""
    call_id, given = f"call_{dialect}_{number}", {"command": f"cat ledger{number}.txt"}
    if dialect == "messages":
        return [
            {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "Bash", "input": given}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": OUTPUT}]},
        ]
    function = {"name": "Bash", "arguments": json.dumps(given)}
    if dialect == "responses":
        return [
            {"type": "function_call", "call_id": call_id, **function},
            {"type": "function_call_output", "call_id": call_id, "output": OUTPUT},
        ]
    return [
        {"role": "assistant", "content": "", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": OUTPUT},
    ]


def body(dialect, history):
    if dialect == "responses":
        return {"model": "local", "max_output_tokens": 2, "temperature": 0, "input": history}
    return {"model": "local", "max_tokens": 2, "temperature": 0, "messages": history}


@pytest.mark.parametrize("dialect", PATHS)
async def test_every_follow_up_hits_the_servers_cache_across_a_kill(dialect, llama, tmp_path):
    history = [{"role": "user", "content": f"Add up the ledgers, over {dialect}."}]
    with ProxyProcess(tmp_path / "state", llama, "--judge", "none") as proxy:
        for number in range(4):
            if number == 2:
                proxy.kill_and_restart()
            history += step(dialect, number)
            answer = await post(proxy.url + PATHS[dialect], body(dialect, history))
            assert answer.status == 200, answer.body
    rows = proxy.requests()
    print(dialect, [(row.input, row.cache_read) for row in rows])
    assert [row.prefix for row in rows] == ["first", "stable", "stable", "stable"]
    for before, row in pairwise(rows):
        assert row.cache_read >= before.input - CLOSING_TOKENS
        assert row.input - before.input < rows[0].input / 4  # The server was sent a marker, not the copy.

    # The same history without Limpet misses from the first cut on, so the checks above can fail.
    usage = (await post(llama + PATHS[dialect], body(dialect, history))).json["usage"]
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    assert (details["cached_tokens"] if details else usage["cache_read_input_tokens"]) < rows[1].input
