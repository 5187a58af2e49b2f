"""What an audit found."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple, get_args

Check = Literal[
    "signed", "untouched", "decision", "verbatim", "prefix", "reasoning", "refresh", "missing", "interrupted"
]
Verdict = Literal["pass", "vacuous", "incomplete", "fail"]
Count = Literal[
    "requests", "omissions", "replayed", "moves", "client_edits", "client_losses", "interrupted", "refreshes"
]
Prefix = Literal["first", "stable", "moved", "client_edit", "changed", "unchecked"]


class Problem(NamedTuple):
    """A finding about the request in hand. `where` is a path in its body, or a file."""

    check: Check
    where: str
    message: str


@dataclass(frozen=True, slots=True)
class Finding:
    check: Check
    recording: str
    request: int | None
    where: str
    message: str

    def __str__(self) -> str:
        place = ["" if self.recording == "." else self.recording, f"request {self.request}" if self.request else ""]
        return f"{', '.join(filter(None, [*place, self.where]))}: {self.message} ({self.check})"


@dataclass(slots=True)
class RequestAudit:
    number: int
    kind: str
    status: int | None = None
    prefix: Prefix = "unchecked"
    client_edit: str | None = None
    """Where the client's own history first differs from the nearest earlier one."""
    signed_received: int = 0
    signed_forwarded: int = 0
    omissions: int = 0
    """Gaps that are forwarded here for the first time."""
    replayed: int = 0
    """Gaps that an earlier request had too."""
    moves: int = 0
    client_losses: int = 0
    """Reports of lost reasoning that a change by the client explains."""
    interrupted: bool = False
    refreshes: int = 0
    """The times that `keep_warm` repeated it."""

    @property
    def client_edits(self) -> int:
        return int(self.client_edit is not None)


@dataclass(slots=True, kw_only=True)
class _Outcome(ABC):
    violations: list[Finding] = field(default_factory=list)
    gaps: list[Finding] = field(default_factory=list)
    """What is missing or damaged, and so could not be checked."""

    @abstractmethod
    def total(self, name: Count) -> int: ...

    @property
    def verdict(self) -> Verdict:
        if self.violations or self.gaps:
            return "fail" if self.violations else "incomplete"
        return "pass" if self.total("replayed") else "vacuous"

    @property
    def is_ok(self) -> bool:
        return not self.violations and not self.gaps

    def _headline(self) -> dict[str, object]:
        return {"verdict": self.verdict, "totals": {name: self.total(name) for name in get_args(Count)}}


@dataclass(slots=True)
class RecordingAudit(_Outcome):
    name: str
    requests: list[RequestAudit] = field(default_factory=list)

    def total(self, name: Count) -> int:
        return len(self.requests) if name == "requests" else sum(getattr(one, name) for one in self.requests)

    def note(self, request: int | None, problem: Problem) -> None:
        findings = self.gaps if problem.check in ("missing", "interrupted") else self.violations
        findings.append(Finding(problem.check, self.name, request, problem.where, problem.message))

    def as_json(self) -> dict[str, object]:
        return {"name": self.name, **self._headline(), "requests": list(map(asdict, self.requests))}


@dataclass(slots=True)
class Audit(_Outcome):
    recordings: list[RecordingAudit] = field(default_factory=list)

    def total(self, name: Count) -> int:
        return sum(recording.total(name) for recording in self.recordings)

    def add(self, recording: RecordingAudit) -> None:
        self.recordings.append(recording)
        self.violations += sorted(recording.violations, key=lambda finding: finding.request or 0)
        self.gaps += sorted(recording.gaps, key=lambda finding: finding.request or 0)

    def as_json(self) -> dict[str, object]:
        return self._headline() | {
            "violations": list(map(asdict, self.violations)),
            "gaps": list(map(asdict, self.gaps)),
            "recordings": [recording.as_json() for recording in self.recordings],
        }
