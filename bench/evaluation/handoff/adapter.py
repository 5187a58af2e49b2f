"""What a memory system must offer to be run. Whatever it leaves out is reported as UNSUPPORTED, never as zero."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.evaluation.handoff.fixture import Transcript
from bench.evaluation.turns import ClientName


class Unsupported(Exception):
    """The system has no such feature."""


@dataclass(frozen=True, slots=True)
class Item:
    """One statement that the system presents as current."""

    text: str
    state: str | None = None
    """`done`, `open` or `next`, if the system says so."""
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Recall:
    text: str
    """Exactly what the fresh conversation's model is given."""
    items: Sequence[Item]


class Adapter(ABC):
    """Each scenario makes a new one, with an empty folder for its state. It never sees the answers."""

    name: str
    version: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def record(self, transcript: Transcript) -> None:
        """Take in a conversation. It may be one that the system has seen before."""

    @abstractmethod
    def recall(self, client: ClientName) -> Recall:
        """Start a fresh conversation in `client`."""

    def search(self, query: str) -> str:
        """All that an agent could get by asking."""
        raise Unsupported

    def inspect(self) -> dict[str, str]:
        """The current memories by id, as the user would list them."""
        raise Unsupported

    def correct(self, memory: str, text: str) -> None:
        raise Unsupported

    def delete(self, memory: str) -> None:
        """Delete and confirm."""
        raise Unsupported

    def source(self, reference: str) -> str | None:
        """The text of a cited record. None if there is no such record."""
        raise Unsupported

    def close(self) -> None:  # noqa: B027
        """Release what it holds."""
