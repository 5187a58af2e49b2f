"""One request on its way through the pipeline, and the hooks that watch it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from judge.protocol import Verdicts
from policies.decision import Decision
from policies.epoch import cleared_key
from proxy.base.caches import Lru
from proxy.dialects import Endpoint, Reply
from proxy.epochs.regime import Regime, provider_clears
from proxy.reading.history import Item
from proxy.reading.lineage import Lineage
from proxy.reading.reader import Held, Request
from proxy.store.rows import JudgeRow, Mark, RequestRow


@dataclass(frozen=True, slots=True)
class Incoming:
    """What a transport hands over. `body` is decompressed, and `headers` are looked up in lower case."""

    endpoint: Endpoint
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    transport: Literal["http", "websocket"] = "http"
    run: str | None = None
    held: Lru[str, Held] | None = None
    """The history that the provider holds for this connection alone."""
    reports_sending: bool = False
    """The transport calls `Pipeline.sent`, so checking and recording the request can wait until then."""


class SecondTry(NamedTuple):
    why: Literal["originals", "move"]
    mark: Mark
    is_certain: bool
    """The mark is frozen at once. Otherwise it is frozen only if the provider takes the second try."""
    notice: str


@dataclass(slots=True)
class Exchange:
    incoming: Incoming
    request: Request
    row: RequestRow
    lineage: Lineage
    started: float
    """On the performance counter."""
    marks: list[Mark] = field(default_factory=list)
    regime: Regime = field(default_factory=Regime)
    decisions: dict[str, Decision] = field(default_factory=dict)
    """By key, including the second decisions of cleared results."""
    undecided: set[str] = field(default_factory=set)
    """The results that had no decision when the request arrived."""
    decided_here: list[Decision] = field(default_factory=list)
    verdicts: Verdicts | None = None
    round: JudgeRow | None = None
    judged_spans: list[list[tuple[str, int, int]]] = field(default_factory=list)
    """The (key, first line, last line) of each span that `verdicts` may score, by survey."""

    body: bytes = b""
    """What goes upstream: the very object that was received, if nothing changes."""
    raw: str = ""
    """The same as raw text."""
    betas: tuple[str, ...] = ()
    """To add to `anthropic-beta`."""
    forwarded: list[Item] = field(default_factory=list)
    on_acceptance: SecondTry | None = None
    reply: Reply = field(default_factory=Reply)
    noting: asyncio.Future[None] | None = None
    finishing: asyncio.Task[None] | None = None

    @property
    def is_changed(self) -> bool:
        return self.body is not self.incoming.body

    def applied(self) -> dict[str, Decision]:
        """The decision that shapes each result in the forwarded body, by the result's key."""
        regime = self.regime
        if not regime.id:
            return self.decisions
        applied = {key: decision for key, decision in self.decisions.items() if key not in regime.originals}
        if not provider_clears(self.request):
            applied.update({key: self.decisions[cleared_key(key)] for key in regime.cleared})
        return applied


class Observer(Protocol):
    """Called from worker threads. An exception is logged, and does not stop the request."""

    def forwarding(self, exchange: Exchange) -> None:
        """The request is going upstream. When a run is recorded, it waits for this to return."""

    def finished(self, exchange: Exchange) -> None:
        """`exchange.reply` and the outcome in `exchange.row` are filled in."""

    def judged(self, row: JudgeRow) -> None:
        """A round has ended, perhaps long after its deadline."""
