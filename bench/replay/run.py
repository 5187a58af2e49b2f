"""Replays many recordings under several arms, in this process or in a few others."""

import asyncio
import multiprocessing
import signal
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.pool import AsyncResult
from pathlib import Path

from bench.replay.arms import Arm
from bench.replay.driver import drive
from bench.replay.meter import Meter, source_of
from bench.replay.needs import find_needs
from bench.replay.tally import Outcome
from bench.transcripts import Recording


def replay(recordings: Iterable[Recording], arms: Sequence[Arm], *, jobs: int = 1) -> Iterator[Outcome]:
    """An outcome for each recording and arm, in order. With several `jobs`, the arms must be picklable."""
    with tempfile.TemporaryDirectory(prefix="limpet-replay-") as scratch:
        if jobs == 1:
            for recording in recordings:
                yield from _replay_one(recording, arms, scratch)
            return
        with multiprocessing.get_context("spawn").Pool(jobs, _leave_interrupts_to_parent) as pool:
            waiting: deque[AsyncResult[list[Outcome]]] = deque()
            for recording in recordings:
                waiting.append(pool.apply_async(_replay_one, (recording, arms, scratch)))
                if len(waiting) > 2 * jobs:  # A long history does not fit in memory at once.
                    yield from waiting.popleft().get()
            for task in waiting:
                yield from task.get()


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _replay_one(recording: Recording, arms: Sequence[Arm], scratch: str) -> list[Outcome]:
    needs = find_needs(recording)
    sources = [source_of(result) for result in needs.results]
    outcomes = []
    for arm in arms:
        meter = Meter(recording, needs, sources, arm.name, arm.settings)
        with tempfile.TemporaryDirectory(dir=scratch) as state:
            asyncio.run(drive(recording, arm, meter, Path(state)))
        outcomes.append(meter.outcome)
    return outcomes
