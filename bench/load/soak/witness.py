"""Watches from the provider's side, and at the end holds the store to what it saw."""

from dataclasses import dataclass, field

from bench.load.soak.workload import RECALL, next_step, output_of
from bench.simulator import Prompt, Reply, Result
from proxy.store import Store


def _command(result: Result) -> str:
    return "" if isinstance(result.call.input, str) else str(result.call.input["command"])


def _lines(command: str, first: int, last: int) -> list[str]:
    return output_of(command).split("\n")[first - 1 : last]


@dataclass
class Witness:
    prefix_changes: int = 0
    """Requests in which a result differed from how it first arrived."""
    recalls: int = 0
    wrong_recalls: int = 0
    replayed: int = 0
    """Arrivals of a cut result after its first."""
    first_seen: dict[str, int] = field(default_factory=dict)
    """A hash of each result's text, by call id."""
    gaps: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """The command behind each marker's id and range."""

    def model(self, prompt: Prompt) -> Reply:
        has_changed = False
        for result in prompt.results:
            if result.call.id in self.first_seen:
                has_changed |= self.first_seen[result.call.id] != hash(result.text)
                self.replayed += "[limpet: " in result.text
            else:
                self.first_seen[result.call.id] = hash(result.text)
                self._read(result)
        self.prefix_changes += has_changed
        return next_step(prompt)

    def lost_decisions(self, store: Store) -> int:
        """Results with no decision in the store, or gaps whose exact lines it lacks, whichever are more."""
        with store.database.reading():
            [(stored,)] = store.database.run("SELECT count(*) FROM decisions")
        lost = set()
        for (marker_id, first, last), command in self.gaps.items():
            frozen = store.decisions.by_marker(marker_id)
            if not frozen or list(map(frozen.omitted.get, range(first, last + 1))) != _lines(command, first, last):
                lost.add(marker_id)
        return max(len(lost), len(self.first_seen) - int(stored))

    def _read(self, result: Result) -> None:
        command = _command(result)
        if asked := RECALL.search(command):
            first, last = int(asked[2]), int(asked[3])
            self.recalls += 1
            self.wrong_recalls += result.text != "\n".join(_lines(self.gaps[asked[1], first, last], first, last))
        else:
            self.gaps.update({(name, int(a), int(b)): command for name, a, b in RECALL.findall(result.text)})
