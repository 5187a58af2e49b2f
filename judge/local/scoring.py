"""Scores spans with the learned model, on this machine and with no key."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from judge.local.features import span_features
from judge.local.forest import Forest
from judge.local.model import SHIPPED_MODEL, load_model, probability
from judge.local.situation import RESULT_FEATURES, Focus, result_features
from judge.protocol import Batch, Verdicts
from policies.cuts import Tolerance

TOLERANCES = {
    "careful": Tolerance(0.15, 7_000),
    "balanced": Tolerance(0.25, 4_000),
    "aggressive": Tolerance(0.4, 2_000),
}
_SPANS_BETWEEN_PAUSES = 50


def score_spans(forest: Forest, batch: Batch) -> Iterator[tuple[tuple[int, int], float]]:
    """Each span's probability of being needed, keyed as in `Verdicts.scores`."""
    if not any(survey.spans for survey in batch.surveys):
        return
    focus = Focus.of(batch.context)
    for index, survey in enumerate(batch.surveys):
        if survey.spans:
            shared = forest.narrow(forest.every_leaf, result_features(focus, survey, 1).values())
            for span, row in enumerate(span_features(batch.context.known, focus, survey)):
                yield (index, span), probability(forest.total(forest.narrow(shared, row, len(RESULT_FEATURES))))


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
        verdicts = Verdicts(model=self.name)
        for key, score in score_spans(self._forest, batch):
            verdicts.scores[key] = score
            if len(verdicts.scores) % _SPANS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)  # Other streams go on while a large result is judged.
        return verdicts

    async def close(self) -> None:
        """It holds nothing open."""
