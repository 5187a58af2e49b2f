"""Many conversations at once: totals for a period, by day, project and client, and a list."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

from proxy.archive import Archive
from proxy.costs.rates import RateFinder
from proxy.insight.misses import CAUSE_NAMES, Cause
from proxy.insight.savings import Step, account
from proxy.insight.sources import Sources, is_in_session, is_within
from proxy.insight.totals import Totals
from proxy.store import Store
from proxy.store.rows import ConversationRow

_TITLE_CHARS = 160
_LATE_RECORD_SECONDS = 120
"""A slow judge's round may be recorded this long after its request."""
_ABANDONED_SECONDS = 3_600


@dataclass(frozen=True, slots=True)
class Selection:
    days: int | None = None
    """Calendar days in local time, today included. None is all."""
    project: str | None = None
    """A folder, with its subfolders."""
    client: str | None = None
    session: str | None = None

    def admits(self, row: ConversationRow) -> bool:
        return (
            (self.project is None or is_within(row.project, self.project))
            and self.client in (None, row.client)
            and (self.session is None or is_in_session(row.session, self.session))
        )


class _Summary(NamedTuple):
    by_day: dict[date, Totals]
    misses: Counter[tuple[date, Cause]]
    model: str | None
    settled_at: str | None
    """The last request, once no more of this conversation's records are expected."""


class _Listed(NamedTuple):
    row: ConversationRow
    summary: _Summary
    days: dict[date, Totals]


def steps_of(store: Store, conversation: str, find_rates: RateFinder) -> list[Step]:
    rows = store.ledger.requests.select("WHERE conversation = ? ORDER BY at, id", conversation)
    rounds = store.ledger.judge_rounds.select(
        "WHERE request IN (SELECT id FROM requests WHERE conversation = ?)", conversation
    )
    return account(rows, rounds, find_rates)


def heading(row: ConversationRow, store: Store, archive: Archive | None) -> dict[str, Any]:
    """What tells a conversation from the others."""
    first = store.ledger.requests.first("WHERE conversation = ? ORDER BY at", row.id)  # A subagent may join later.
    return {
        "id": row.id,
        "title": _title(archive, row.id),
        "project": row.project,
        "client": row.client,
        "session": row.session,
        "is_subagent": "/" in (first.session or "") if first else False,
        "is_paused": store.ledger.is_paused(row.id, row.project),
        "started": row.started,
        "last_seen": row.last_seen,
    }


def _title(archive: Archive | None, conversation: str) -> str | None:
    opening = archive.opening(conversation) if archive else None
    words = " ".join(opening.text[: 4 * _TITLE_CHARS].split()) if opening else ""
    return (words if len(words) <= _TITLE_CHARS else words[: _TITLE_CHARS - 1] + "…") or None


def _summarise(steps: list[Step], last_request: str, now: float) -> _Summary:
    days: defaultdict[date, list[Totals]] = defaultdict(list)
    misses: Counter[tuple[date, Cause]] = Counter()
    is_settled = True
    for step in steps:
        row, day = step.row, date.fromtimestamp(step.row.at)
        days[day].append(step.totals)
        if step.miss:
            misses[day, step.miss.cause] += 1
        is_settled &= now - row.at > (_ABANDONED_SECONDS if row.duration_ms is None else _LATE_RECORD_SECONDS)
    by_day = {day: Totals.of(parts) for day, parts in days.items()}
    return _Summary(by_day, misses, steps[-1].row.model if steps else None, last_request if is_settled else None)


def _grouped(pairs: Iterable[tuple[Any, Totals]]) -> dict[Any, Totals]:
    groups: defaultdict[Any, list[Totals]] = defaultdict(list)
    for name, totals in pairs:
        groups[name].append(totals)
    return {name: Totals.of(parts) for name, parts in groups.items()}


def _ranked(listed: list[_Listed], name_of: Callable[[ConversationRow], str | None]) -> list[dict[str, Any]]:
    counts = Counter(name_of(one.row) for one in listed)
    groups = _grouped((name_of(one.row), totals) for one in listed for totals in one.days.values())
    ranked = sorted(groups.items(), key=lambda group: -group[1].input)
    return [{"name": name, "conversations": counts[name], **totals.report()} for name, totals in ranked]


class Overview:
    """Remembers the sums of conversations that have not changed, so that asking again is quick."""

    def __init__(self, sources: Sources, find_rates: RateFinder, clock: Callable[[], float] = time.time) -> None:
        self._sources = sources
        self._find_rates = find_rates
        self._clock = clock
        self._summaries: dict[str, _Summary] = {}

    def stats(self, selection: Selection) -> dict[str, Any]:
        listed = self._select(selection)
        by_day = _grouped(pair for one in listed for pair in one.days.items())
        causes: Counter[Cause] = Counter()
        for one in listed:
            for (day, cause), number in one.summary.misses.items():
                if day in one.days:
                    causes[cause] += number
        return {
            "since": self._first_day(selection).isoformat() if selection.days else None,
            "today": date.fromtimestamp(self._clock()).isoformat(),
            "conversations": len(listed),
            **Totals.of(by_day.values()).report(),
            "miss_causes": [{"cause": c, "name": CAUSE_NAMES[c], "misses": n} for c, n in causes.most_common()],
            "days": [{"day": day.isoformat(), **by_day[day].report()} for day in sorted(by_day)],
            "projects": _ranked(listed, lambda row: row.project),
            "clients": _ranked(listed, lambda row: row.client),
        }

    def listing(self, selection: Selection, limit: int, words: str = "") -> dict[str, Any]:
        """The latest `limit` conversations that `words` describe, each with the figures of its whole life."""
        rows, store = self._rows(selection), self._sources.store
        if store is None:
            return {"matching": 0, "conversations": []}
        with self._sources.archive() as archive:
            if wanted := words.casefold().split():
                described = ((row, f"{row.id} {row.session} {row.project} {_title(archive, row.id)}") for row in rows)
                rows = [row for row, text in described if all(word in text.casefold() for word in wanted)]
            shown = [(heading(row, store, archive), self._summary(store, row)) for row in rows[:limit]]
        return {
            "matching": len(rows),
            "conversations": [
                about | {"model": summary.model, **Totals.of(summary.by_day.values()).report()}
                for about, summary in shown
            ],
        }

    def _first_day(self, selection: Selection) -> date:
        today = date.fromtimestamp(self._clock())
        return today - timedelta(selection.days - 1) if selection.days else date.min

    def _rows(self, selection: Selection) -> list[ConversationRow]:
        first = self._first_day(selection)
        return [
            row
            for row in self._sources.conversations()
            if selection.admits(row) and date.fromtimestamp(row.last_seen) >= first
        ]

    def _select(self, selection: Selection) -> list[_Listed]:
        first, store = self._first_day(selection), self._sources.store
        summaries = [(row, self._summary(store, row)) for row in self._rows(selection)] if store else []
        return [
            _Listed(row, summary, {day: totals for day, totals in summary.by_day.items() if day >= first})
            for row, summary in summaries
        ]

    def _summary(self, store: Store, row: ConversationRow) -> _Summary:
        summary = self._summaries.get(row.id)
        if summary is None or summary.settled_at != row.last_request:
            summary = _summarise(steps_of(store, row.id, self._find_rates), row.last_request, self._clock())
            self._summaries[row.id] = summary
        return summary
