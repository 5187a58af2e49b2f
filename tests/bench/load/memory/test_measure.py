import json

import mcp.client.stdio  # noqa: F401  It binds sys.stderr on import, and needs one with a descriptor.

from tests.support.commands import limpet


def test_it_times_real_searches_and_real_start_ups():
    ran = limpet("bench", "memory", "--records", 60, "--queries", 6, "--starts", 1, "--json")
    [size] = json.loads(ran.out)["sizes"]
    assert (size["records"], ran.status) == (60, 0 if size["meets_target"] else 1)
    for state in (size["cold"], size["warm"]):
        assert len(state["search_by_style"]) == 6
        assert min(state[name]["p50_ms"] for name in ("search", "handoff", "server_start", "command")) > 0
