"""The numbers that describe one span. They use only what is known when its result is first forwarded."""

import re
from collections.abc import Iterator

from judge.local.situation import RESULT_FEATURES, Focus, stems
from policies.planner import Survey
from policies.vocabulary import MIN_TELLING_CHARS, Vocabulary, bare, words_in

_CODE_LIKE = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]|[0-9]")
_COMMENT = ("//", "#", "*", "/*")

SPAN_FEATURES = (
    *("chars", "lines", "offset", "position", "new_names", "names", "new_lines", "comment_share", "indent"),
    *("focus_words", "note_stems", "task_stems", "query_words"),
)
FEATURES = (*RESULT_FEATURES, *SPAN_FEATURES)


def span_features(known: Vocabulary, focus: Focus, survey: Survey) -> Iterator[tuple[float, ...]]:
    view = survey.view
    query = words_in(survey.action.command or survey.action.query)
    for start, stop in survey.spans:
        bodies = view.bodies[start:stop]
        text = "\n".join(bodies)
        words = words_in(text)
        names = {word for word in words if len(word) >= 6 and _CODE_LIKE.search(word)}
        lines = [bare(body) for body in bodies]
        found = stems(text)
        yield (
            len(text),
            len(lines),
            start,
            start / len(view),
            len(names - known.words),
            len(names),
            sum(len(line) >= MIN_TELLING_CHARS and hash(line) not in known.lines for line in lines),
            sum(line.startswith(_COMMENT) for line in lines) / len(lines),
            len(bodies[0]) - len(bodies[0].lstrip()),
            len(words & focus.words),
            len(found & focus.stems),
            len(found & focus.task_stems),
            len(words & query),
        )
