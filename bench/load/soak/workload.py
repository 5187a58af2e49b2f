"""The soak's scripted model, and the output of the commands that it runs."""

import random
import re

from bench.agents.workloads.filler import module, service_log
from bench.simulator import Call, Prompt, Reply

RECALL = re.compile(r"limpet:recall (\w+) (\d+)-(\d+)")
SHELL = "Bash"
_FILE_CHARS, _LOG_LINES = 3_000, 25


def output_of(command: str) -> str:
    """The same for the same command, so that a repeated read is a repeat."""
    program, _, argument = command.partition(" ")
    rng = random.Random(command)
    if program == "echo":
        return argument
    if program == "cat":
        return module(rng, argument, _FILE_CHARS).strip()
    if program == "pytest":
        return "\n".join([*(f"{argument}::test_{n} PASSED" for n in range(_LOG_LINES)), f"{_LOG_LINES} passed"])
    return "\n".join(service_log(rng, _LOG_LINES))


def next_step(prompt: Prompt) -> Reply:
    """Depends on the task and the turn alone, but for following half of the markers that it is shown."""
    task, results = prompt.texts("user")[0], prompt.results
    rng = random.Random(f"{task} {len(results)}")
    marker = RECALL.search(results[-1].text) if results else None
    if marker and rng.random() < 0.5:
        return Reply(calls=[Call(SHELL, {"command": f"echo {marker[0]}"})])
    commands = []
    for _ in range(rng.choice((1, 1, 1, 2))):
        name = f"{task.split()[-1]}_{rng.randrange(8)}"
        commands.append(rng.choice((f"cat {name}.py", f"cat {name}.py", f"pytest test_{name}.py", f"./logs {name}")))
    return Reply(calls=[Call(SHELL, {"command": command}) for command in commands])
