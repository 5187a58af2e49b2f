"""The dashboard's figures in docs/dashboard.md: `python -m tests.proxy.dashboard.speed`."""

import tempfile
import time

from proxy.dashboard.api import Api
from proxy.settings import Settings
from tests.support.recorded import fill_ledger

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state_dir:
        fill_ledger(settings := Settings(state_dir=state_dir), conversations=1_000, requests=100)
        api = Api(settings)
        for step, query in (("the list", {"quick": "1"}), ("the first totals", {}), ("an update", {})):
            started = time.process_time()
            api.answer("overview", {"days": "30", "limit": "25"} | query)
            print(f"{step}: {time.process_time() - started:.3f} s of CPU")
