"""Files that are not a project's own work, and the hunks of generated files in a diff."""

import re

from policies.actions import file_name
from policies.cuts import Cut
from policies.decision import NOISE
from policies.kinds import GENERATED
from policies.view import View

MIN_LINES = 40
"""A shorter change, such as one version bump, may well be read."""

_GENERATED = re.compile(
    r"(?:\.lock|\.lockb|-lock\.json|-lock\.yaml|^go\.sum|^npm-shrinkwrap\.json|\.min\.(?:js|css)|\.(?:js|css)\.map)$"
)
_FOREIGN_FOLDER = re.compile(
    r"(?:^|/)((?:node_modules|vendor|third_party|site-packages|\.venv|\.next|\.tox|dist|target/(?:debug|release))/)"
)
_FILE_HEADER = "diff --git "
_IN_HEADER = ("index ", "new file ", "deleted file ", "old mode ", "new mode ", "--- ", "+++ ")
_IN_HUNK = ("+", "-", " ", "@@", "\\")


def foreign_part(path: str) -> str | None:
    """The folder or file name that shows a path to be vendored or generated, if one does."""
    if folder := _FOREIGN_FOLDER.search(path.replace("\\", "/")):
        return folder[1]
    return file_name(path) if _GENERATED.search(file_name(path)) else None


def _changes(lines: list[str]) -> str:
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    return f"{added:,} added and {removed:,} removed lines of a generated file"


def find_generated(view: View, kept: set[int], asked: str) -> list[Cut]:
    """Each file keeps its header. A file that `asked` names is left alone."""
    cuts = []
    texts = view.texts
    for header in (line for line, text in enumerate(texts) if text.startswith(_FILE_HEADER)):
        name = file_name(texts[header][-300:].rstrip())
        if not _GENERATED.search(name) or name in asked:
            continue
        start = header + 1
        while start < len(texts) and texts[start].startswith(_IN_HEADER):
            start += 1
        stop = start
        while stop < len(texts) and texts[stop].startswith(_IN_HUNK):
            stop += 1
        if stop - start >= MIN_LINES:
            runs = view.runs(line for line in range(start, stop) if line not in kept)
            cuts += [Cut(first, after, NOISE, _changes(texts[first:after]), kind=GENERATED) for first, after in runs]
    return cuts
