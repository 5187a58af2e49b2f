"""The scripted model for the model-mediated runs. It quotes the line of its prompt that best fits each question."""

import json
import re

from bench.simulator import Prompt, Reply
from proxy.memory.words import stems

QUESTIONS = "\n\nQuestions:\n"


def reader(prompt: Prompt) -> Reply:
    context, _, questions = prompt.texts("user")[-1].rpartition(QUESTIONS)
    lines, heading = {"": set[str]()}, ""
    for line in context.split("\n"):
        if line.startswith("#"):
            heading = line
        else:
            lines[line] = stems(f"{heading} {line}")

    def best(question: str) -> str:
        return max(lines, key=lambda line: len(lines[line] & stems(question)))

    return Reply(json.dumps({number: best(asked) for number, asked in re.findall(r"^(\d+)\. (.*)", questions, re.M)}))
