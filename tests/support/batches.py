"""Batches for the remote judges, made by the real planner."""

import json

from judge.protocol import Batch
from policies.context import Context
from policies.conversation import Call, Result, Text
from policies.planner import Circumstances, Planner, Rules


def module_text(names):
    body = "".join(f"    value_{line} = compute({line}, scale={{0}})\n" for line in range(8))
    return "".join(f"def {name}():\n{body.format(number)}\n" for number, name in enumerate(names))


def batch_of(*texts, task="Fix the rounding in settle_invoice.", history=()):
    """One request whose new results are reads of files that hold `texts`."""
    context, planner, surveys = Context(), Planner(Rules()), []
    for event in (Text("human", task), *history):
        context.add_text(event)
    for number, text in enumerate(texts):
        arguments = {"file_path": f"/project/module_{number}.py"}
        context.add_call(Call(f"call{number}", "Read", json.dumps(arguments), arguments))
        result = Result(f"call{number}", (text,))
        given = Circumstances(lambda _: None, may_judge=True)
        surveys.append(planner.survey(context, f"key{number}", result, context.action_of(result), given))
    return Batch(context, surveys, 60_000)


def span_texts(batch):
    """By the keys that a judge's scores have."""
    return {
        (index, number): survey.span_text(span)
        for index, survey in enumerate(batch.surveys)
        for number, span in enumerate(survey.spans)
    }
