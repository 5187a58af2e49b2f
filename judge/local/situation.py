"""What the agent is doing when a result arrives, and the features that all lines of the result share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from policies.actions import Action, file_name
from policies.context import Context
from policies.planner import Survey
from policies.shell import DIFF, LOG, READ, SEARCH
from policies.vocabulary import words_in

TEST_PATH = re.compile(r"(?:^|[/_.-])(?:tests?|spec|e2e|fixtures?)[/_.-]")
FOREIGN_PATH = re.compile(r"node_modules/|site-packages/|/pkg/mod/|\.cargo/|vendor/|dist/|\.lock\b|-lock\.|go\.sum")

_RECENT_STEPS, _SCANNED_STEPS = 12, 60
_STEM = re.compile(r"([A-Za-z][a-z]{3,5})[a-z]*+")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,120}\.[A-Za-z]\w{0,9}|\b[A-Z][a-z]{1,12}file\b")
_PLANS_EDIT = re.compile(r"\b(?:fix|edit|updat|chang|modif|rewrit|refactor|patch|renam|remov|implement)", re.IGNORECASE)
_PROSE = (".md", ".mdx", ".rst", ".txt", ".adoc")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".lock", ".sum", ".csv", ".xml", ".log", ".out", ".output")


def stems(text: str) -> set[str]:
    """The starts of the words in prose and within identifiers, so that `parseHeaders` meets "header to parse"."""
    return set(" ".join(_STEM.findall(text)).lower().split())


def _names(paths: Iterable[str]) -> set[str]:
    return set(map(file_name, paths)) - {""}


def _files_named(text: str) -> set[str]:
    return {name for word in text.split() if "." in word or "file" in word for name in _FILE_NAME.findall(word[-300:])}


@dataclass(frozen=True, slots=True)
class Focus:
    """A snapshot of what the conversation is about."""

    actions: list[Action]
    """The latest, newest first."""
    names: set[str]
    """Identifiers in the latest instructions, notes and calls."""
    note_stems: set[str]
    task_stems: set[str]
    asked_files: set[str]
    """Named in the human's latest instructions."""
    noted_files: set[str]
    announced_files: set[str]
    """Named in the agent's last note, if that speaks of changing something."""
    edited_files: set[str]

    @classmethod
    def of(cls, context: Context) -> "Focus":
        actions = [step.action for step in reversed(context.steps[-_SCANNED_STEPS:])]
        asked, notes = "\n".join(list(context.instructions)[-2:]), list(context.notes)
        noted, last_note = "\n".join(notes[-3:])[-3_000:], "".join(notes[-1:])[-1_000:]
        calls = "\n".join((action.command or action.query)[:500] for action in actions[:_RECENT_STEPS])
        return cls(
            actions,
            {word for word in words_in(f"{asked}\n{noted}\n{calls}") if "_" in word or not word[1:].islower()},
            stems(last_note),
            stems(asked[-3_000:]),
            _files_named(asked),
            _files_named(noted),
            _files_named(last_note) if _PLANS_EDIT.search(last_note) else set(),
            _names(path for action in actions for path in action.changes),
        )


class ResultFeatures(NamedTuple):
    is_read: bool
    is_search: bool
    is_diff: bool
    is_log: bool
    result_chars: int
    mean_line_chars: float
    is_test_file: bool
    is_foreign_file: bool
    is_prose_file: bool
    is_data_file: bool
    file_in_notes: bool
    file_mentions: int
    file_in_task: int
    recent_reads: int
    steps_since_edit: int


def result_features(focus: Focus, survey: Survey) -> ResultFeatures:
    action = survey.action
    paths = [read.path for read in action.reads[:32]]
    names, chars = _names(paths), sum(map(len, survey.result.parts))
    return ResultFeatures(
        is_read=READ in action.kinds,
        is_search=SEARCH in action.kinds,
        is_diff=DIFF in action.kinds,
        is_log=LOG in action.kinds,
        result_chars=chars,
        mean_line_chars=chars / len(survey.view),
        is_test_file=any(map(TEST_PATH.search, paths)),
        is_foreign_file=FOREIGN_PATH.search(" ".join(paths) or action.command[:2_000]) is not None,
        is_prose_file=any(name.endswith(_PROSE) for name in names),
        is_data_file=any(name.endswith(_DATA) for name in names),
        file_in_notes=not names.isdisjoint(focus.noted_files),
        file_mentions=sum(any(name in a.label or name in a.command for name in names) for a in focus.actions if names),
        file_in_task=len(stems(" ".join(names)) & focus.task_stems),
        recent_reads=sum(READ in earlier.kinds for earlier in focus.actions[:_RECENT_STEPS]),
        steps_since_edit=next((age for age, earlier in enumerate(focus.actions) if earlier.changes), _SCANNED_STEPS),
    )
