"""Scores each line of a batch with the learned model, on this machine and with no key."""

import asyncio
from collections.abc import Iterator
from math import prod
from pathlib import Path

from judge.local.features import Reading, SpanFeatures, pieces
from judge.local.forest import Forest
from judge.local.guards import client_stakes, likely_answers, open_spans, stakes_of
from judge.local.model import SHIPPED_MODEL, load_model, probability
from judge.local.situation import Focus, ResultFeatures, result_features
from judge.protocol import Batch, Verdicts
from policies.cuts import Tolerance
from policies.planner import Survey
from policies.spans import Span, find_spans
from policies.vocabulary import Vocabulary

TOLERANCES = {
    "careful": Tolerance(0.3, 1_000),
    "balanced": Tolerance(0.45, 600),
    "aggressive": Tolerance(0.6, 300),
}
MAX_LINES = 10_000
"""Of one batch, about this many are scored and the rest are kept, so that the deadline is met."""

_LINES_BETWEEN_PAUSES = 100
_FIRST_SPAN_FEATURE = len(ResultFeatures._fields)
_FIRST_LINE_FEATURE = _FIRST_SPAN_FEATURE + len(SpanFeatures._fields)


def _in_training_sizes(survey: Survey, units: list[Span]) -> list[Span]:
    """The open units, split as the results were that the model learned from."""
    closed = set(range(len(survey.view))).difference(*(range(*span) for span in units))
    return find_spans(survey.view, survey.action, closed)


def _score_lines(forest: Forest, known: Vocabulary, focus: Focus, survey: Survey) -> Iterator[dict[int, float]]:
    """A span at a time: the probability that each line is needed. A line that is guarded has none."""
    shared = result_features(focus, survey)
    for_result = forest.narrow(forest.every_leaf, shared)
    for spans in pieces(survey.view, _in_training_sizes(survey, open_spans(survey, focus))):
        reading = Reading(known, focus, survey.view, spans)
        kept = likely_answers(reading, focus)
        for group, features in zip(reading.groups, reading.span_features(), strict=True):
            for_span = forest.narrow(for_result, features, _FIRST_SPAN_FEATURE)
            stakes = client_stakes(survey.action) * stakes_of(shared, features, group)
            scores = {line.number: 0.0 for line in group if line.number not in kept}
            for line in group:
                if line.news and line.number in scores:
                    leaves = forest.narrow(for_span, reading.line_features(line), _FIRST_LINE_FEATURE)
                    scores[line.number] = 1 - (1 - probability(forest.total(leaves))) ** (line.news * stakes)
            yield scores


def score_batch(forest: Forest, batch: Batch, verdicts: Verdicts) -> Iterator[None]:
    """Fill in `verdicts`. Yields wherever the work can pause."""
    focus = Focus.of(batch)
    scored = paused_at = 0
    for index, survey in enumerate(batch.surveys):
        by_line: dict[int, float] = {}
        for scores in _score_lines(forest, batch.context.known, focus, survey) if scored < MAX_LINES else ():
            by_line.update(scores)
            scored += len(scores)
            if scored >= MAX_LINES:
                break
            if scored - paused_at >= _LINES_BETWEEN_PAUSES:
                paused_at = scored
                yield
        verdicts.line_scores[index] = by_line
        for place, span in enumerate(survey.spans[:MAX_LINES]):
            verdicts.scores[index, place] = 1 - prod([1 - by_line.get(line, 1.0) for line in range(*span)])


class LocalJudge:
    name = "local"

    def __init__(self, model_path: Path | None = None) -> None:
        """Raises `ModelError` if the file is not a usable model."""
        self._forest = load_model(model_path or SHIPPED_MODEL)

    def tolerance(self, level: str) -> Tolerance:
        return TOLERANCES[level]

    async def start(self) -> None:
        """The model is already loaded."""

    async def score(self, batch: Batch) -> Verdicts:
        await asyncio.to_thread(len, batch.context.known)  # This reads the conversation's text, which takes a while.
        verdicts = Verdicts(model=self.name)
        for _ in score_batch(self._forest, batch, verdicts):
            await asyncio.sleep(0)  # Other streams go on while a large result is judged.
        return verdicts

    async def close(self) -> None:
        """It holds nothing open."""
