"""A power cut cannot be staged, so this asks SQLite whether the last commit waited for the disk."""

import pytest

from policies.draft import Draft
from proxy.settings import Settings
from proxy.store import open_store
from proxy.store.rows import Mark, RequestRow

NORMAL, FULL = 1, 2
WRITES = {
    "decision": lambda decisions: decisions.freeze([(Draft("0" * 32, "sticky"), "")], None, 0),
    "mark": lambda decisions: decisions.add_marks([Mark("anchor", "halted")], None, 0),
}


@pytest.mark.parametrize("frozen", WRITES)
def test_what_shapes_a_forwarded_body_waits_for_the_disk_and_a_record_does_not(tmp_path, frozen):
    with open_store(Settings(state_dir=tmp_path)) as store:
        store.ledger.add_request(RequestRow("id", 0), [], [])
        assert store.database.run("PRAGMA synchronous") == [(NORMAL,)]
        WRITES[frozen](store.decisions)
        assert store.database.run("PRAGMA synchronous") == [(FULL,)]
