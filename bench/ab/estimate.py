"""Prices a plan with no call, by walking each task's steps in memory with nothing cut."""

import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from bench.ab.drivers.tools import Tools, catalogue
from bench.ab.plan import Plan
from bench.ab.result import total
from bench.agents.workloads import WORKLOADS
from bench.agents.workloads.model import ScriptedModel
from bench.agents.workloads.task import Task
from bench.runs.tokens import CHARS_PER_TOKEN
from bench.simulator import Prompt, Result, Text, Tool
from bench.simulator.model import Entry
from proxy.costs.prices import cost
from proxy.costs.usage import Usage

OUTPUT_TOKENS = 400
"""Assumed for each reply, reasoning included."""
_PREAMBLE_TOKENS = {"builtin": 1_000, "claude": 20_000, "codex": 12_000}
_DIALECTS = {"anthropic": "messages", "openai": "responses"}
_SAMPLED_TASKS = 3


@dataclass(frozen=True, slots=True)
class Estimate:
    model: str
    workload: str
    cache: str
    trials: int
    requests: int
    cached_usd: float | None
    """If every request reads all of the one before it from the cache."""
    uncached_usd: float | None
    """If every request writes its whole prompt to the cache."""


def walk(task: Task, workspace: Path) -> tuple[list[int], str]:
    """The characters of history in each request that the scripted model needs, and its last answer."""
    task.lay_out(workspace)
    model, history, sizes, size, answer = ScriptedModel(task, workspace), list[Entry](), [], 0, ""
    empty = Prompt("messages", "", tools={name: Tool(name) for name, _, _ in catalogue(may_search=True)})
    for turn in task.turns:
        history.append(Text("user", turn.prompt))
        size += len(turn.prompt)
        while True:
            sizes.append(size)
            reply = model(replace(empty, history=history))
            history.append(Text("assistant", answer := reply.text))
            for call in reply.calls:
                text, is_error = Tools(workspace).run(call.name, call.input)
                history += [call, Result(call, (text,), is_error)]
                size += len(str(call.input)) + len(text)
            if not reply.calls:
                break
    return sizes, answer


@cache
def _sizes(workload: str, seed: int, repeat: int) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        return walk(WORKLOADS[workload].task(seed, repeat), Path(folder).resolve())[0]


def estimate(plan: Plan) -> list[Estimate]:
    cells: dict[tuple[str, str, str], list[tuple[int, float | None, float | None]]] = {}
    kinds = Counter((one.provider, one.workload, one.cache, one.repeat % _SAMPLED_TASKS) for one in plan.schedule())
    for (provider, workload, cache_state, repeat), count in kinds.items():
        per_token, model, prices = CHARS_PER_TOKEN[_DIALECTS[provider]], plan.models[provider], plan.tuning["prices"]
        inputs = [
            _PREAMBLE_TOKENS[plan.driver] + round(size / per_token) for size in _sizes(workload, plan.seed, repeat)
        ]
        steps = list(zip([0, *inputs], inputs, strict=False))
        cached = total(cost(model, Usage(now, read, now - read, 0, OUTPUT_TOKENS), prices) for read, now in steps)
        uncached = total(cost(model, Usage(now, 0, now, 0, OUTPUT_TOKENS), prices) for now in inputs)
        cells.setdefault((model, workload, cache_state), []).extend([(len(inputs), cached, uncached)] * count)
    return [
        Estimate(
            *cell, len(rows), sum(row[0] for row in rows), total(row[1] for row in rows), total(row[2] for row in rows)
        )
        for cell, rows in cells.items()
    ]
