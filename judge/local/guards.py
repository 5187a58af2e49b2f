"""What the local judge keeps whatever its model says. Hindsight cannot see why an agent reads, so none is learned."""

import re

from judge.local.situation import FOREIGN_PATH, Focus
from policies.actions import file_name
from policies.planner import Survey
from policies.shell import DIFF, LOG, READ, SEARCH, FileRead
from policies.spans import DEFINITION, Span, match_path

NARROW_LINES = 80
"""A range no longer than this was chosen with care."""
MAX_LISTED_FILES = 30
"""A search that hits more files than this is too broad for each file to matter."""

_CLOSING_LINES = 3
_WARNING = re.compile(r"[\s\[]{0,8}(?:npm )?warn|.{0,300}?: \w{0,30}warning\b", re.IGNORECASE)


def _is_wanted(read: FileRead, focus: Focus) -> bool:
    """Whether it is a narrow range, a file that the human named, or a likely edit target."""
    name = file_name(read.path)
    is_narrow = read.first is not None and read.last is not None and read.last - read.first < NARROW_LINES
    return is_narrow or name in focus.asked_files or name in focus.announced_files or name in focus.edited_files


def open_spans(survey: Survey, focus: Focus) -> list[Span]:
    """The spans that may be cut at all. Beside a wanted read, those are the ones that plainly come from a search."""
    if not any(_is_wanted(read, focus) for read in survey.action.reads):
        return survey.spans
    if SEARCH not in survey.action.kinds:
        return []
    return [span for span in survey.spans if all(map(match_path, survey.view.texts[span.start : span.stop]))]


def landmarks(survey: Survey, spans: list[Span]) -> set[int]:
    """Lines that let a cut result be read as an outline: signatures, headings, each file's name, a log's ending."""
    view, kinds = survey.view, survey.action.kinds
    lines = [(line, view.bodies[line]) for span in spans for line in range(*span)]
    kept: set[int] = set()
    if READ in kinds:
        kept.update(line for line, body in lines if DEFINITION.match(body))
    if DIFF in kinds:
        kept.update(line for line, body in lines if body.startswith("diff --git "))
    if SEARCH in kinds:
        first_matches = {path: line for line, body in reversed(lines) if (path := match_path(body))}
        own = [line for path, line in first_matches.items() if not FOREIGN_PATH.search(path)]
        kept.update(own if len(own) <= MAX_LISTED_FILES else ())
    if LOG in kinds:
        kept.update(line for line, body in lines if ("arn" in body or "ARN" in body) and _WARNING.match(body))
        kept.update(view.content[-_CLOSING_LINES:])
    return kept
