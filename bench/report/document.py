"""What a report holds. Every string is plain text, which each format escapes; only `Chart.svg` is markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bench.runs import Manifest

_EVIDENCE = {
    "live": "Live: a real provider answered.",
    "simulated": "Simulated: a scripted model answered. These figures say nothing about a real model's behaviour.",
    "rehearsal": "Rehearsal: the live path ran against a host that is not the provider's. This is not live evidence.",
}


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    tone: Literal["good", "bad", "strong", "quiet"] | None = None
    """Only a colour or a weight: the text must say it too."""
    note: str = ""
    """Such as an interval. A terminal sets it beneath the text."""

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    text_columns: int = 1
    """So many columns hold words. The rest hold figures, and are set to the right."""
    folded: bool = False
    """The page shows only its caption until that is clicked."""


@dataclass(frozen=True, slots=True)
class Chart:
    svg: str
    """From `bench.report.plots`. Only the page shows it."""


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Chart]


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    manifest: Manifest
    headline: Sequence[Table | str]
    """Short enough for the terminal and for a README."""
    sections: Sequence[Section] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    """Every figure, unrounded, as JSON values."""
    problems: Sequence[str] = ()
    """What makes the run unsound; start from `Run.flaws()`. They are shown first, and commands then exit with 1."""

    @property
    def evidence(self) -> str:
        return _EVIDENCE[self.manifest.evidence]

    def provenance(self) -> Section:
        manifest, source = self.manifest, self.manifest.source
        state = {True: ", with uncommitted changes", False: ", clean", None: ""}[source.dirty]
        rows = [
            ("Started", manifest.started),
            ("Machine", manifest.machine),
            ("Commit", (source.commit or "unknown") + state),
            ("Versions", ", ".join(f"{name} {version}" for name, version in manifest.versions.items())),
            ("Seed", str(manifest.seed)),
            *([("Model", manifest.model)] if manifest.model else []),
            *((name, _plain(value)) for name, value in manifest.settings.items()),
        ]
        return Section("How it was run", [Table(("Setting", "Value"), rows, "The manifest", 2, folded=True)])

    def as_json(self) -> dict[str, Any]:
        manifest = self.manifest.model_dump(mode="json", exclude={"source": {"hashes"}})
        known = {"kind": self.manifest.kind, "evidence": self.manifest.evidence, "problems": list(self.problems)}
        return {**known, **self.data, "manifest": manifest}


def _plain(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_plain(inner)}" for name, inner in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value)) or "none"
    return "none" if value is None else str(value)
