"""Prometheus metrics. Labels come from closed sets, so none holds a path, a model's name or any other text."""

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    generate_latest,
)

from proxy.errors import Refusal
from proxy.exchange import Exchange
from proxy.judging import LATE
from proxy.settings import Settings
from proxy.store.rows import JudgeRow
from proxy.transports.access import TOKEN_HEADER, has_token
from proxy.version import __version__

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    """An `Observer`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        about = {"version": __version__, "policy": settings.policy, "judge": settings.judge}
        Info("limpet", "This proxy's version and settings.", registry=registry).info(about)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"limpet_{name}", about, labels, registry=registry)

        def histogram(name: str, about: str) -> Histogram:
            return Histogram(f"limpet_{name}_seconds", about, buckets=_SECONDS, registry=registry)

        self._requests = counter("requests", "Requests sent upstream.", "client", "dialect", "kind", "status")
        self._in_flight = Gauge("limpet_requests_in_flight", "Requests whose reply has not ended.", registry=registry)
        self._tokens = counter(
            "tokens", "Tokens that providers reported. Input includes cache reads and writes.", "type"
        )
        self._chars = counter("result_characters", "Tool output over all requests, by what became of it.", "fate")
        self._cuts = counter("cuts", "Spans omitted from new results.", "reason")
        self._recalls = counter("recalls", "Recalls answered.")
        self._prefixes = counter("prefix_checks", "Requests by how they compare with their parent.", "verdict")
        self._binding_errors = counter("binding_errors", "Requests refused for reasoning bound to another history.")
        self._rounds = counter("judge_rounds", "Rounds of judging.", "outcome")
        self._judge_cost = counter("judge_cost_usd", "What the judge's priced rounds cost.")
        self._archive = counter("archive_writes", "Requests offered to the archive.", "outcome")
        self._overhead = histogram("overhead", "Time before a request goes upstream, judging included.")
        self._judge_time = histogram("judge", "Time that a round of judging takes.")
        self._prefixes.labels("limpet_changed")  # An alert on its rise needs the zero first.

    def forwarding(self, exchange: Exchange) -> None:
        self._in_flight.inc()

    def finished(self, exchange: Exchange) -> None:
        row = exchange.row
        self._in_flight.dec()
        self._requests.labels(row.client, row.dialect, row.kind, row.status or "none").inc()
        self._overhead.observe(row.overhead_ms / 1000)
        self._binding_errors.inc(row.binding_errors)
        if row.conversation is None:
            return
        self._prefixes.labels(row.prefix).inc()
        self._recalls.inc(row.recalls)
        for name in ("input", "cache_read", "cache_write", "output"):
            if (tokens := getattr(row, name)) is not None:
                self._tokens.labels(name).inc(tokens)
        for fate, chars in (
            ("received", row.result_chars),
            ("omitted", row.saved_chars + row.cleared_chars),
            ("recalled", row.recalled_chars),
            ("shadow", row.shadow_chars),
        ):
            self._chars.labels(fate).inc(max(0, chars))
        for decision in exchange.decided_here:
            for edit in decision.omissions:
                self._cuts.labels(edit.reason).inc()

    def judged(self, row: JudgeRow) -> None:
        self._rounds.labels("answered" if not row.failure else "late" if row.failure == LATE else "failed").inc()
        self._judge_time.observe(row.duration_ms / 1000)
        self._judge_cost.inc(row.cost or 0)

    def archived(self, outcome: str) -> None:
        self._archive.labels(outcome).inc()

    async def handle(self, request: web.Request) -> web.Response:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = (request.headers.get(TOKEN_HEADER), bearer if scheme.lower() == "bearer" else None)
        if not has_token(self._settings, request.match_info.get("token"), *offered):
            raise Refusal(401, f"Limpet: send its token as a Bearer token or as {TOKEN_HEADER}.")
        return web.Response(body=generate_latest(self._registry), headers={"content-type": CONTENT_TYPE_LATEST})

    def add_routes(self, app: web.Application) -> None:
        app.router.add_get("/metrics", self.handle)
        app.router.add_get("/_limpet/token/{token}/metrics", self.handle)
