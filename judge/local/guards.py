"""What the local judge keeps whatever its model says. Hindsight cannot see why an agent reads, so none is learned."""

from collections import Counter
from itertools import chain

from judge.local.features import Line, Reading, SpanFeatures
from judge.local.situation import Focus, ResultFeatures, path_end
from policies.actions import Action, file_name, same_file
from policies.planner import Survey
from policies.shell import SEARCH, FileRead
from policies.spans import Span, match_path

NARROW_LINES = 80
"""A range no longer than this was chosen with care."""

_CODEX_TOOLS = frozenset({"exec", "wait", "exec_command", "write_stdin", "shell", "shell_command", "local_shell"})
_RARE_USES = 10
_PROSE_CHARS_PER_ARTICLE = 250


def _is_wanted(read: FileRead, focus: Focus) -> bool:
    """Whether it is a narrow range or a likely edit target."""
    is_narrow = read.first is not None and read.last is not None and read.last - read.first < NARROW_LINES
    return is_narrow or any(
        same_file(path_end(read.path), wanted) for wanted in focus.wanted_files.get(file_name(read.path), ())
    )


def open_spans(survey: Survey, focus: Focus) -> list[Span]:
    """The spans that may be cut at all. Beside a wanted read, those are the ones that plainly come from a search."""
    if not any(_is_wanted(read, focus) for read in survey.action.reads):
        return survey.spans
    if SEARCH not in survey.action.kinds:
        return []
    return [span for span in survey.spans if all(map(match_path, survey.view.texts[span.start : span.stop]))]


def client_stakes(action: Action) -> float:
    """A character cut saves less with Codex, whose tokens are longer and whose conversations have fewer requests."""
    return 1.4 if action.tool in _CODEX_TOOLS else 1.0


def stakes_of(result: ResultFeatures, span: SpanFeatures, lines: list[Line]) -> int:
    """How many times a new line counts.

    Prose is read to be understood, which leaves no trace in hindsight. The matches in the project's own files
    are often the list of places to change, and are then needed all at once.
    """
    is_own_match = result.is_search and not (result.is_foreign_file or span.in_foreign_file)
    is_code = (result.is_read or result.is_search or result.is_diff) and not result.is_data_file
    return 2 if result.is_prose_file or is_own_match or (not is_code and _reads_as_prose(lines)) else 1


def _reads_as_prose(lines: list[Line]) -> bool:
    text = " ".join([line.text for line in lines])
    return (text.count(" the ") + text.count(" a ")) * _PROSE_CHARS_PER_ARTICLE >= len(text)


def likely_answers(reading: Reading, focus: Focus) -> set[int]:
    """Lines with a rare name that the human used, and what is new in the span that best matches their words."""
    rare = {name for name in focus.asked_names.intersection(reading.uses) if reading.uses[name] <= _RARE_USES}
    kept = {line.number for group in reading.groups for line in group if rare and not rare.isdisjoint(line.words)}
    shared = [found & focus.task_stems for found in reading.stems]
    spans_with = Counter(chain.from_iterable(shared))
    rarity = [sum(sorted(1 / spans_with[stem] for stem in found)) for found in shared]
    if max(rarity) >= 1:
        kept.update(line.number for line in reading.groups[rarity.index(max(rarity))] if line.news)
    return kept
