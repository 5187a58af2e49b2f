"""What each line adds to the conversation, and the numbers that describe it.

Only what is new can be lost: a name or a line that is visible earlier stays visible. So the model gives the chance
that one new thing is needed, and a line's risk is that chance times the new things that it is the first to show.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from judge.local.situation import FOREIGN_PATH, TEST_PATH, Focus, ResultFeatures, stems
from policies.planner import Survey
from policies.spans import DEFINITION, Span, match_path
from policies.view import View
from policies.vocabulary import WORD, Vocabulary, bare, unfolded

WHOLE_LINE_CHARS = 24
"""Hindsight sees the use of a line this long. A shorter one is taken to matter too, though less."""
_SHORT_LINE_SHARE = 0.25

_CODE_LIKE = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]|[0-9]")
_SAYS_SOMETHING = re.compile(r"\w")
_COMMENT = ("//", "# ", "*", "/*")
_SAMPLE_CHARS = 300
_PIECE_LINES, _PIECE_CHARS = 1_200, 80_000


class SpanFeatures(NamedTuple):
    offset: int
    lines_after: int
    span_new_share: float
    span_comment_share: float
    span_line_chars: float
    span_focus: float
    span_note_stems: float
    span_task_stems: float
    spans_from_focus: int
    result_new_share: float
    result_comment_share: float
    result_definition_share: float
    in_test_file: bool
    in_foreign_file: bool


class LineFeatures(NamedTuple):
    chars: int
    indent: int
    sign: int
    is_comment: bool
    is_definition: bool
    space_share: float
    digit_share: float
    copies: int
    twins: int
    focus_names: int
    is_new_line: bool
    new_names: int
    name_uses: int
    name_chars: int
    name_is_capital: bool
    name_in_task: float


FEATURES = (*ResultFeatures._fields, *SpanFeatures._fields, *LineFeatures._fields)


class Line(NamedTuple):
    number: int
    """Its index in the view."""
    text: str
    """Without its location, sign and indentation."""
    words: list[str]
    new_names: list[str]
    new_lines: float
    news: float
    """Its new names and lines together."""


def pieces(view: View, spans: list[Span]) -> Iterator[list[Span]]:
    """`spans` in lots small enough to read without a pause. Most results are one."""
    first = 0
    for index, span in enumerate(spans):
        start = spans[first].start
        if span.stop - start > _PIECE_LINES or view.ends[span.stop - 1] - view.starts[start] > _PIECE_CHARS:
            yield spans[first : index + 1]
            first = index + 1
    if first < len(spans):
        yield spans[first:]


def _new_lines(text: str) -> float:
    """How many lines' worth a new line is. JSON and escaped text pack many into one."""
    if len(text) < WHOLE_LINE_CHARS:
        return len(text) / WHOLE_LINE_CHARS * _SHORT_LINE_SHARE if _SAYS_SOMETHING.search(text) else 0.0
    return 1 + (text.count("\\n") + text.count('":') // 2 if len(text) > 200 else 0)


def _without_digits(text: str) -> bytes:
    return text[:_SAMPLE_CHARS].encode("ascii", "replace").translate(None, b"0123456789")


class Reading:
    """One pass over the lines of a result's spans."""

    def __init__(self, known: Vocabulary, focus: Focus, survey: Survey, spans: list[Span]) -> None:
        self._focus, self._bodies = focus, survey.view.bodies
        self._copies: Counter[str] = Counter()
        met: set[str] = set()
        self.groups = [[self._read(line, known, met) for line in range(*span)] for span in spans]
        lines = list(chain.from_iterable(self.groups))
        self._uses = Counter(chain.from_iterable(line.words for line in lines))
        self._twins = Counter([_without_digits(line.text) for line in lines if line.news])
        self._shares = (
            sum(line.new_lines >= 1 for line in lines) / len(lines),
            sum(line.text.startswith(_COMMENT) for line in lines) / len(lines),
            sum(DEFINITION.match(line.text) is not None for line in lines) / len(lines),
        )

    def _read(self, index: int, known: Vocabulary, met: set[str]) -> Line:
        body = self._bodies[index]
        text, words = bare(body), WORD.findall(unfolded(body))
        names = []
        for word in words:
            if word not in met:
                met.add(word)
                if word not in known.words and _CODE_LIKE.search(word):
                    names.append(word)
        copies = self._copies[text] = self._copies.get(text, 0) + 1
        new_lines = _new_lines(text) if copies == 1 and hash(text) not in known.lines else 0
        return Line(index, text, words, names, new_lines, new_lines + len(names))

    def span_features(self) -> Iterator[SpanFeatures]:
        """One for each of `groups`."""
        focus = self._focus
        hits = [focus.names.intersection(chain.from_iterable(line.words for line in group)) for group in self.groups]
        relevance = [sum(1 / self._uses[name] for name in sorted(names)) for names in hits]
        distances = _distances([value > 0.3 for value in relevance])
        for group, value, distance in zip(self.groups, relevance, distances, strict=True):
            text = "\n".join([line.text[:_SAMPLE_CHARS] for line in group])
            found, first = stems(text), group[0].number
            path = match_path(self._bodies[first]) or ""
            yield SpanFeatures(
                first,
                len(self._bodies) - first,
                sum(line.new_lines >= 1 for line in group) / len(group),
                sum(line.text.startswith(_COMMENT) for line in group) / len(group),
                len(text) / len(group),
                value,
                len(found & focus.note_stems) / (len(found) + 5),
                len(found & focus.task_stems) / (len(found) + 5),
                distance,
                *self._shares,
                TEST_PATH.search(path) is not None,
                FOREIGN_PATH.search(path) is not None,
            )

    def line_features(self, line: Line) -> LineFeatures:
        text, names, body = line.text, line.new_names, self._bodies[line.number]
        sample, skeleton = text[:_SAMPLE_CHARS] or " ", _without_digits(text)
        name_stems = stems(" ".join(names[:20])) if names else set()
        return LineFeatures(
            len(text),
            len(body) - len(body.lstrip()) + 3 * body.count("\t", 0, 12),
            body.startswith("+") - body.startswith("-"),
            text.startswith(_COMMENT),
            DEFINITION.match(text) is not None,
            sample.count(" ") / len(sample),
            1 - len(skeleton) / len(sample),
            self._copies[text],
            self._twins[skeleton],
            len(self._focus.names.intersection(line.words)),
            line.new_lines > 0,
            len(names),
            max(map(self._uses.__getitem__, names), default=0),
            min(map(len, names), default=0),
            bool(names) and names[0][0].isupper(),
            len(name_stems & self._focus.task_stems) / len(name_stems) if name_stems else 0.0,
        )


def _distances(is_hit: list[bool]) -> list[int]:
    """How far each place is from the nearest hit."""
    distances = [0 if hit else 99 for hit in is_hit]
    for index in range(1, len(distances)):
        distances[index] = min(distances[index], distances[index - 1] + 1)
    for index in reversed(range(len(distances) - 1)):
        distances[index] = min(distances[index], distances[index + 1] + 1)
    return distances
