"""Turns a recording into training rows: each span's features, and whether it was needed in hindsight."""

from array import array
from dataclasses import dataclass, field

from bench.replay.needs import Needs, atoms
from bench.training.walk import walk
from bench.transcripts import Recording
from judge.local.features import span_features
from judge.local.situation import Focus, result_features
from judge.protocol import Batch


@dataclass(slots=True)
class Examples:
    project: str
    values: "array[float]" = field(default_factory=lambda: array("d"))
    """The rows, one after another."""
    labels: list[bool] = field(default_factory=list)


def examples_of(recording: Recording, needs: Needs) -> Examples:
    """A span is needed if it holds a need that no earlier result shows. Spans before the gate teach too."""
    examples = Examples(recording.project or recording.session)

    def collect(batch: Batch) -> dict[tuple[int, int], float]:
        focus = Focus.of(batch.context)
        for survey in batch.surveys:
            shared = list(result_features(focus, survey, 1).values())
            for row in span_features(batch.context.known, focus, survey):
                examples.values.extend([*shared, *row])
        return {}

    for planned in walk(recording, collect, None, gate_tokens=0):
        survey = planned.survey
        first_held = {need for need in needs.results[planned.place].needs if needs.holders[need][0] == planned.place}
        examples.labels += [bool(first_held and first_held & atoms(survey.span_text(span))) for span in survey.spans]
    return examples
