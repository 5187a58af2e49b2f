"""What the agent is doing when a result arrives: the features that all spans of the result share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from policies.actions import OTHER, Action, file_name
from policies.context import Context
from policies.planner import Survey
from policies.shell import DIFF, LOG, READ, SEARCH
from policies.vocabulary import words_in

_RECENT_STEPS, _SCANNED_STEPS = 12, 200
_STEM = re.compile(r"[A-Z]?[a-z]{4,}|[A-Z]{4,}")
_STEM_CHARS = 6
_TEST_PATH = re.compile(r"(?:^|[/_.-])(?:tests?|spec|e2e|fixtures?)[/_.-]")
_FOREIGN_PATH = re.compile(r"node_modules/|site-packages/|/pkg/mod/|\.cargo/|vendor/|/tmp/|tool-results/")
_PROSE = (".md", ".mdx", ".rst", ".txt", ".adoc")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".lock", ".sum", ".csv", ".xml", ".log", ".out", ".output")


def stems(text: str) -> set[str]:
    """The starts of the words in prose and within identifiers, so that `parseHeaders` meets "header parsing"."""
    return {word[:_STEM_CHARS].lower() for word in set(_STEM.findall(text))}


def _names(paths: Iterable[str]) -> set[str]:
    return {name for path in paths if "." in (name := file_name(path))[1:]}


@dataclass(frozen=True, slots=True)
class Focus:
    """A snapshot of what the conversation is about."""

    asked: str
    noted: str
    actions: list[Action]
    words: set[str]
    """From the latest instruction, notes and calls."""
    stems: set[str]
    """From the latest note."""
    task_stems: set[str]
    """From the latest instructions."""

    @classmethod
    def of(cls, context: Context) -> "Focus":
        actions = [step.action for step in context.steps[-_SCANNED_STEPS:]]
        asked, notes = "\n".join(list(context.instructions)[-2:]), list(context.notes)
        noted = "\n".join(notes[-3:])
        calls = "\n".join((action.command or action.query)[:1_000] for action in actions[-_RECENT_STEPS:])
        words = {word for word in words_in(f"{asked}\n{noted}\n{calls}") if "_" in word or not word[1:].islower()}
        return cls(asked, noted, actions, words, stems("".join(notes[-1:])[-1_000:]), stems(asked[:3_000]))


def result_features(focus: Focus, survey: Survey, batch_size: int) -> dict[str, float]:
    action, view = survey.action, survey.view
    paths = " ".join(read.path for read in action.reads[:32])
    names = _names(read.path for read in action.reads[:32])
    edits = [age for age, earlier in enumerate(reversed(focus.actions)) if earlier.changes]
    widths = [read.last - read.first + 1 for read in action.reads if read.first and read.last]
    return {
        "is_read": READ in action.kinds,
        "is_search": SEARCH in action.kinds,
        "is_diff": DIFF in action.kinds,
        "is_log": LOG in action.kinds,
        "is_other": action.kind == OTHER,
        "is_shell": action.is_shell,
        "result_chars": sum(map(len, survey.result.parts)),
        "result_lines": len(view),
        "results_in_request": batch_size,
        "range_width": min(widths, default=10_000),
        "starts_midway": any((read.first or 1) > 1 for read in action.reads),
        "is_test_file": _TEST_PATH.search(paths) is not None,
        "is_foreign_file": _FOREIGN_PATH.search(paths or action.command[:2_000]) is not None,
        "is_prose_file": any(name.endswith(_PROSE) for name in names),
        "is_data_file": any(name.endswith(_DATA) for name in names),
        "file_in_instructions": any(name in focus.asked for name in names),
        "file_in_notes": any(name in focus.noted for name in names),
        "file_edits": sum(not names.isdisjoint(_names(a.changes)) for a in focus.actions if a.changes and names),
        "file_mentions": sum(any(name in a.label or name in a.command for name in names) for a in focus.actions[-40:]),
        "steps_since_edit": edits[0] if edits else _SCANNED_STEPS,
        "recent_edits": sum(age < 30 for age in edits),
    }


RESULT_FEATURES = (
    *("is_read", "is_search", "is_diff", "is_log", "is_other", "is_shell", "result_chars", "result_lines"),
    *("results_in_request", "range_width", "starts_midway", "is_test_file", "is_foreign_file", "is_prose_file"),
    *("is_data_file", "file_in_instructions", "file_in_notes", "file_edits", "file_mentions", "steps_since_edit"),
    "recent_edits",
)
