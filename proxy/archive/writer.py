"""Feeds the archive from the pipeline, on a thread of its own. Whatever it skips, the next request brings again."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from logging import WARNING
from typing import Literal

from proxy.archive.archive import Archive, archive_path
from proxy.archive.entries import Turn
from proxy.archive.records import Source
from proxy.base.logs import log
from proxy.errors import LimpetError
from proxy.exchange import Exchange
from proxy.reading.credentials import credentials_in
from proxy.settings import Settings
from proxy.store.rows import JudgeRow

_QUEUED_CHARS = 6_000_000
_REACHED_ITEMS = 24
"""Clients rewrite or branch off their last few messages, so this many histories are remembered."""
_CACHE_KIB = 256
"""The writer seldom reads a page twice, and a proxy should stay small."""
_IDLE_SECONDS = 10.0
_LINGER_SECONDS = 0.5
"""A quick tool's result follows a reply at once. Waiting keeps out of its way, and one write then covers both."""

Outcome = Literal["written", "merged", "skipped", "failed"]


@dataclass(frozen=True, slots=True, eq=False)
class _Job:
    source: Source
    turn: Turn
    at: float

    @property
    def weight(self) -> int:
        return 10_000 + len(self.turn.request.raw)

    def continues(self, earlier: "_Job") -> bool:
        """Whether its history holds all of `earlier`, the answer included."""
        ours, theirs = self.turn.request.items, earlier.turn.request.items
        is_longer = self.source == earlier.source and len(ours) > len(theirs)
        return is_longer and ours[len(theirs) - 1].chain == theirs[-1].chain and ours[len(theirs)].is_assistant


class ArchiveWriter:
    """An `Observer`. Call `close` to write what is queued."""

    def __init__(
        self, settings: Settings, report: Callable[[Outcome], object], queued_chars: int = _QUEUED_CHARS
    ) -> None:
        self._report = report
        self._settings = settings
        self._capacity = queued_chars
        self._jobs: deque[_Job] = deque()
        self._changed = threading.Condition()
        self._due = 0
        """How many of the queued jobs have lingered."""
        self._is_on = True
        self._is_closing = False
        self._is_failing = False
        self._archive: Archive | None = None
        self._thread = threading.Thread(target=self._work, name="archive", daemon=True)
        self._thread.start()

    def take_up(self, settings: Settings) -> None:
        """Unlike the constructor, this heeds `archive`, which may be turned off and on while a proxy runs."""
        self._settings, self._is_on = settings, settings.archive

    def forwarding(self, exchange: Exchange) -> None:
        """The request waits for this, so nothing is done here."""

    def judged(self, row: JudgeRow) -> None:
        """Rounds hold no text."""

    def finished(self, exchange: Exchange) -> None:
        row, reply = exchange.row, exchange.reply
        if row.conversation is None or not self._is_on:
            return
        output = reply.output if reply.is_complete and row.kind == "generate" else []
        turn = Turn(exchange.request, output, "/" in (row.session or ""), credentials_in(exchange.incoming.headers))
        job = _Job(Source(row.conversation, row.project or "", row.client, row.session), turn, row.at)
        with self._changed:
            if not self._jobs:
                self._changed.notify()
            elif job.continues(self._jobs[-1]):
                job = replace(job, at=self._jobs.pop().at)  # An instruction must not seem newer than what it led to.
                self._report("merged")
            self._jobs.append(job)
            while len(self._jobs) > 1 and self._weight() > self._capacity:
                self._jobs.remove(self._most_dispensable())
                self._report("skipped")
            if self._is_crowded():
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(2 * self._settings.store_timeout_seconds)

    def _weight(self) -> int:
        return sum(job.weight for job in self._jobs)

    def _is_crowded(self) -> bool:
        return self._weight() > self._capacity / 4

    def _most_dispensable(self) -> _Job:
        """A later request of the same conversation holds an earlier one's history."""
        latest = {job.source.conversation: job for job in self._jobs}
        return next((job for job in self._jobs if latest[job.source.conversation] is not job), self._jobs[0])

    def _work(self) -> None:
        while self._jobs or not self._is_closing:
            self._write_next()
        self._let_go()

    def _write_next(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._is_closing, _IDLE_SECONDS if self._archive else None)
            if self._due <= 0:
                self._changed.wait_for(lambda: self._is_closing or self._is_crowded(), _LINGER_SECONDS)
                self._due = len(self._jobs)
            self._due -= 1
            job = self._jobs.popleft() if self._jobs else None
        try:
            if job:
                self._write(job)
                self._is_failing = False
                self._report("written")
            else:
                self._let_go()
        except Exception as error:
            self._report("failed")
            if not self._is_failing:
                cause = str(error) if isinstance(error, LimpetError) else None
                log(WARNING, "the archive was not written; forwarding goes on", None if cause else error, cause=cause)
            self._is_failing = True
            self._let_go()

    def _write(self, job: _Job) -> None:
        settings = self._settings
        if self._archive and self._archive.database.is_replaced:
            self._let_go()
        if self._archive is None:
            self._archive = Archive(archive_path(settings), settings.store_timeout_seconds)
            self._archive.query(f"PRAGMA cache_size = -{_CACHE_KIB}")
        archive = self._archive
        reached = archive.reached(job.source.conversation)
        chains = [item.chain for item in job.turn.request.items]
        own = set(chains)
        branches = [chain for chain in reached if chain not in own][: 2 * _REACHED_ITEMS]  # Forks and subagents.
        archive.add(job.source, job.turn.entries(set(reached)), job.at, [*chains[-_REACHED_ITEMS:][::-1], *branches])
        archive.remove.keep_within(settings.archive_days, settings.archive_max_mb << 20, job.at)

    def _let_go(self) -> None:
        """An idle proxy does not hold the file, so that the user can delete or move it."""
        archive, self._archive = self._archive, None
        if archive:
            archive.close()
