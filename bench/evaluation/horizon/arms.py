"""Each arm's way of getting a long text into the answerer's window. None sees an answer."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from bench.evaluation.horizon.haystack import Part
from bench.evaluation.horizon.needles import CHARS
from bench.evaluation.relay import relay
from bench.evaluation.turns import Turns
from proxy.archive import Archive, Entry, Source, archive_path
from proxy.memory.history import MOST_HITS
from proxy.memory.project import Memory
from proxy.memory.tools import call_tool
from proxy.settings import Settings

Arm = Literal["full", "sticky", "retrieve", "withheld"]
ARMS: tuple[Arm, ...] = ("full", "sticky", "retrieve")
CONTROL: Arm = "withheld"
"""`retrieve` over the decoys alone. It must answer nothing."""

WINDOW_TOKENS = 32_000
_CONTEXT_CHARS = round((WINDOW_TOKENS - 2_500) * CHARS)
"""The rest is for the instructions, the question and the answer."""
_PROJECT = "/horizon"
_PARALLEL_READS = 10

Context = Callable[[str], str]
"""Gives the text to show with a question."""


@contextmanager
def prepared(arm: Arm, parts: Sequence[Part], state_dir: Path) -> Iterator[Context]:
    settings = Settings(state_dir=state_dir, archive=arm != "sticky", judge_deadline_seconds=600)
    texts = ["\n".join(part.lines) for part in parts]
    if arm in ("full", "sticky"):
        latest = "\n".join(_forwarded(parts, settings) if arm == "sticky" else texts)[-_CONTEXT_CHARS:]
        yield lambda question: latest
        return
    with Archive(archive_path(settings)) as archive:
        archive.add(Source("haystack", _PROJECT), [Entry("result", (text,), "Read") for text in texts], at=0)
    with closing(Memory(settings, _PROJECT)) as memory:
        yield lambda question: call_tool(memory, "history_search", {"query": question, "limit": MOST_HITS})


def _forwarded(parts: Sequence[Part], settings: Settings) -> list[str]:
    """What Limpet's default policy leaves of the text, read before the questions are known."""
    turns = Turns("haystack", "claude-code", _PROJECT)
    turns.human("Read these files. I will ask about the equipment records in them.")
    reads = [
        ("Read", {"file_path": f"{_PROJECT}/{number}/{part.name}"}, "\n".join(part.lines))
        for number, part in enumerate(parts)
    ]
    for first in range(0, len(reads), _PARALLEL_READS):
        turns.tools(reads[first : first + _PARALLEL_READS])
    messages = json.loads(relay(turns.recording(), settings))["messages"]
    return [block["content"] for message in messages[1:] if message["role"] == "user" for block in message["content"]]
