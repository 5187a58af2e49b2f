"""Writes requests, replies and judge rounds to the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import DEBUG, ERROR, INFO, WARNING

from policies.decision import Decision
from policies.epoch import cleared_key
from proxy.base.logs import log
from proxy.deciding.splice import Rendered
from proxy.dialects import Reply
from proxy.epochs.checking import check_reply
from proxy.epochs.regime import InForce
from proxy.reading.history import Item
from proxy.reading.placing import Placed
from proxy.reading.reader import Reader
from proxy.recording.prefix import check_prefix, new_links
from proxy.recording.tally import tally_reply, tally_request
from proxy.scoring.keeper import Scorekeeper
from proxy.store import Store, StoreError
from proxy.store.rows import JudgeRow

_UNBOUND = (
    "the provider refused earlier reasoning because the history before it had changed;"
    " always resume a conversation through Limpet"
)
_LOGGED = ("conversation", "status", "prefix", "prefix_where", "saved_chars", "input", "cache_read")


@contextmanager
def _bookkeeping() -> Iterator[None]:
    """A request whose decisions are committed goes on, even if its record cannot be written."""
    try:
        yield
    except StoreError as error:
        log(WARNING, "a record was not written", cause=str(error))


def _newly_carried(placed: Placed, in_force: InForce) -> set[str]:
    """The decisions and marks that `gc` must now keep for as long as it keeps this conversation."""
    start = 0 if placed.lineage.is_guessed or placed.row.prefix == "moved" else placed.lineage.shared
    keys = {slot.key for item in placed.request.items[start:] for slot in item.slots}
    return {*keys, *map(cleared_key, keys & in_force.regime.cleared), *(mark.anchor for mark in in_force.marks)}


class Recorder:
    def __init__(self, store: Store, reader: Reader, scorekeeper: Scorekeeper) -> None:
        self._store = store
        self._reader = reader
        self._scorekeeper = scorekeeper

    def request(self, placed: Placed, in_force: InForce, made_here: Sequence[Decision], sent: Rendered) -> list[Item]:
        """Check the prefix of what is sent, and record it. Returns the history as it is forwarded."""
        request, row, lineage, regime = placed.request, placed.row, placed.lineage, in_force.regime.id
        forwarded, links = self._reader.read_forwarded(request, sent.raw), []
        if row.conversation:
            row.prefix, row.prefix_where = check_prefix(request, forwarded, lineage, regime, in_force.undecided)
            links = new_links(request, forwarded, lineage, regime, row.id)
        if row.prefix == "limpet_changed":
            event = "LIMPET CHANGED HISTORY THAT IT HAD ALREADY FORWARDED. This is a bug: please report it"
            log(ERROR, event, conversation=row.conversation, request=row.id, where=row.prefix_where)
        tally_request(placed, in_force, made_here, sent.body, forwarded)
        with _bookkeeping():
            self._store.ledger.add_request(row, links, _newly_carried(placed, in_force))
        return forwarded

    def reply(self, placed: Placed, in_force: InForce, reply: Reply) -> None:
        row, output = placed.row, list(map(placed.request.dialect.parse, reply.output))
        tally_reply(placed, reply, output)
        with _bookkeeping():
            learn_from(placed, in_force, reply, self._store)
        with _bookkeeping():
            self._store.ledger.finish_request(row, [item.sealed_summary for item in output if item.sealed_summary])
        with _bookkeeping():
            self._scorekeeper.record(placed, in_force)
        log(INFO if row.conversation else DEBUG, "request", **{name: getattr(row, name) for name in _LOGGED})
        if row.binding_errors or row.transformations:
            log(WARNING, _UNBOUND, conversation=row.conversation)

    def round(self, row: JudgeRow) -> None:
        with _bookkeeping():
            self._store.ledger.add_judge_round(row)


def learn_from(placed: Placed, in_force: InForce, reply: Reply, store: Store) -> None:
    """Freeze what the reply showed about how the provider clears."""
    row = placed.row
    if lesson := check_reply(placed, in_force, reply):
        if lesson.notice:
            row.notice = lesson.notice
            log(WARNING, lesson.notice, conversation=row.conversation)
        store.decisions.add_marks(lesson.marks, row.conversation, row.at)
