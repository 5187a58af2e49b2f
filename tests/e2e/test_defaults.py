"""No setting at all: the local judge, behind the default gate."""

from dataclasses import replace

import pytest

from bench.agents.clients import ClaudeCode, Playbook, ReadFile
from bench.demo.story import FIX_WEIGHT, STORY
from bench.simulator import Reply
from proxy.store import open_store
from tests.e2e.rig import rig
from tests.e2e.workday import LEDGERS

pytestmark = pytest.mark.clients


def test_the_local_judge_starts_at_the_gate(tmp_path):
    def past_the_gate(action):
        return lambda prompt, box: replace(box.reply(action, text="Now for `_entry_0`."), extra_input_tokens=50_000)

    reads = [ReadFile(path) for path in LEDGERS[:3]]
    steps = [*STORY[FIX_WEIGHT][:-1], *map(past_the_gate, reads), Reply("Finished.")]
    with rig(tmp_path, ClaudeCode, env=lambda _: {}) as day:
        day.simulator.model = Playbook(day.client.workspace, {FIX_WEIGHT: steps})
        assert day.intact(day.client.run(FIX_WEIGHT)).answer == "Finished."
    with open_store(day.proxy.settings) as store:
        rounds = store.ledger.judge_rounds.select()
    assert any("body of ledger_" in day.seen(read)[0] for read in reads)
    assert {judged.request for judged in rounds} == {row.id for row in day.proxy.requests()[-len(reads) :]}
    assert all(judged.judge == "local" and judged.scored and not judged.failure for judged in rounds)
    assert not day.simulator.judge_log
