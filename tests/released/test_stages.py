"""A program that drives the released stages by hand, on an `Exchange` of its own making."""

import json

from proxy.contexts import Contexts, add_decided
from proxy.decider import Decider
from proxy.epoch import Epochs
from proxy.lineage import Lineage
from proxy.reader import Reader
from proxy.second_try import plan_second_try
from proxy.tally import tally_reply, tally_request

from policies.planner import Planner
from proxy.dialects import RESPONSES, Endpoint
from proxy.exchange import Exchange, Incoming
from proxy.pipeline import Pipeline
from proxy.settings import Settings
from proxy.store import open_store
from proxy.store.rows import RequestRow
from proxy.transports.http import wrap_up
from tests.support.dialogue import source


def exchange_with_a_repeat():
    calls = [
        {"type": "function_call", "call_id": name, "name": "Bash", "arguments": json.dumps({"command": f"cat {name}"})}
        for name in ("alpha.py", "copy.py")
    ]
    results = [{"type": "function_call_output", "call_id": one["call_id"], "output": source("alpha")} for one in calls]
    raw = json.dumps({"input": [{"type": "reasoning", "encrypted_content": "sealed"}, *calls, *results]})
    request, incoming = Reader().read(RESPONSES, raw), Incoming(Endpoint(RESPONSES), raw.encode())
    keys = {slot.key for item in request.items for slot in item.slots}
    return Exchange(incoming, request, RequestRow("id", 0), Lineage(), 0, undecided=keys, body=incoming.body, raw=raw)


async def test_each_released_stage_reads_and_fills_in_the_exchange(tmp_path):
    settings, exchange = Settings(state_dir=tmp_path), exchange_with_a_repeat()
    with open_store(settings) as store:
        decider = Decider(settings, store, None, Planner(settings.rules))
        assert Epochs(settings, store).move_if_due(exchange) is False
        await decider.decide(exchange)
        await decider.close()
        assert decider.frozen(list(exchange.undecided)) == exchange.decisions != {}

        context, pending = Contexts().take(exchange, 3)
        for key, result in pending:
            add_decided(context, exchange, key, result)
        assert context.marker_ids == {one.marker_id for one in exchange.decided_here if one.omissions}

        exchange.reply.status, exchange.reply.error = 400, {"message": "The client's own mistake."}
        tally_request(exchange)
        tally_reply(exchange, [])
        assert (exchange.row.new_cuts, exchange.row.status, plan_second_try(exchange)) == (1, 400, None)

        async with Pipeline(settings, store) as pipeline:
            await wrap_up(pipeline, exchange)
        assert [row.status for row in store.ledger.requests.select()] == [400]
