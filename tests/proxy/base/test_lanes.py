import asyncio
import threading
import time

from proxy.base import lanes
from proxy.base.lanes import LARGE_BYTES, Lanes

LARGE = bytes(LARGE_BYTES)


async def test_a_small_request_passes_a_crowd_that_would_fill_every_thread(monkeypatch):
    monkeypatch.setattr(lanes, "_PATIENCE_SECONDS", 600)
    queue, released = Lanes(), threading.Event()
    crowd = [asyncio.create_task(queue.run(LARGE, released.wait, 10)) for _ in range(40)]
    await asyncio.sleep(0)
    await queue.run(b"small", released.set)
    assert all(await asyncio.gather(*crowd))


async def test_a_large_request_does_not_queue_for_ever_behind_stuck_ones(monkeypatch):
    monkeypatch.setattr(lanes, "_PATIENCE_SECONDS", 0.01)
    queue, released = Lanes(), threading.Event()
    stuck = [queue.run(LARGE, released.wait, 10) for _ in range(2)]
    assert await asyncio.gather(*stuck, queue.run(LARGE, released.set)) == [True, True, None]


async def test_a_large_request_keeps_its_place_behind_ones_that_are_working(monkeypatch):
    monkeypatch.setattr(lanes, "_PATIENCE_SECONDS", 0.001)
    monkeypatch.setattr(time, "process_time", time.monotonic)
    queue, released = Lanes(), threading.Event()
    working = [asyncio.create_task(queue.run(LARGE, released.wait, 10)) for _ in range(2)]
    queued = asyncio.create_task(queue.run(LARGE, released.is_set))
    await asyncio.sleep(0.05)
    released.set()
    assert await asyncio.gather(*working, queued) == [True, True, True]
