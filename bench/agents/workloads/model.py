"""The scripted model. It knows a task's steps but none of its answers, and remembers only what its prompt holds.

It numbers its steps in its own words, and notes evidence that the current request needs as soon as it sees it, so
it keeps its place when results are cleared or the history is compacted. When evidence is missing it recalls, then
repeats the call twice, then goes on without it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.agents.clients import Action, asks_for_summary, toolbox_for
from bench.agents.workloads.evidence import Evidence
from bench.agents.workloads.task import Fact, Need, Step, Task
from bench.simulator import Prompt, Reply

UNKNOWN = "unknown"
_MOST_RECALLS, _MOST_REPEATS = 4, 2
_STEP = re.compile(r"^Step (\d+)\.$", re.MULTILINE)
_NOTE = re.compile(r"^Noted: (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class ScriptedModel:
    task: Task
    workspace: Path
    """Only for wording paths in calls."""

    def __call__(self, prompt: Prompt) -> Reply:
        if asks_for_summary(prompt):
            return Reply(self._summary(prompt))
        box = toolbox_for(prompt, self.workspace)
        if box is None:
            return Reply("A title")
        said, evidence = _own_words(prompt), Evidence(prompt, box)
        number = max(map(int, _STEP.findall(said)), default=0) + 1
        steps = self._rest_of_turn(number)
        noted = "\n".join(_NOTE.findall(said))
        notes = list(_new_notes(steps, noted, evidence))
        known = "\n".join([noted, *notes])
        words = [f"Noted: {note}" for note in notes]
        values = []
        for place, need in enumerate(steps[0].needs):
            value, is_whole = _look_for(need, known, evidence)
            if not is_whole and (attempt := _recovery(need, f"{number}.{place}", said, evidence)):
                return box.reply(attempt[1], text="\n".join([*words, attempt[0]]))
            values.append(value)
        outcome, words = steps[0].act(*values), [*words, f"Step {number}."]
        if isinstance(outcome, str):
            return Reply("\n".join([*words, outcome]))
        return box.reply(outcome, text="\n".join(words))

    def _rest_of_turn(self, number: int) -> Sequence[Step]:
        for turn in self.task.turns:
            if number <= len(turn.steps):
                return turn.steps[number - 1 :]
            number -= len(turn.steps)
        raise LookupError("the task has no more steps")

    def _summary(self, prompt: Prompt) -> str:
        """What the user asked and what the model wrote. No tool output survives."""
        heard = "\n".join(prompt.texts("user", "summary"))
        asked = [turn.prompt for turn in self.task.turns if turn.prompt in heard]
        own = (line for line in _own_words(prompt).split("\n") if line.startswith(("Step ", "Noted: ", "Missing ")))
        return "\n".join(["Summary.", *asked, *own, "End of summary."])


def _own_words(prompt: Prompt) -> str:
    """A client that compacts hands the summary back as the user's text."""
    handed_back = [text for text in prompt.texts("user") if "End of summary." in text]
    return "\n".join([*handed_back, *prompt.texts("summary", "assistant")])


def _new_notes(steps: Sequence[Step], noted: str, evidence: Evidence) -> Iterator[str]:
    facts = (need for step in steps for need in step.needs if isinstance(need, Fact))
    outputs = "\n".join(evidence.outputs())
    for fact in facts:
        if not re.search(fact.pattern, noted) and (found := re.search(fact.pattern, outputs)):
            yield found[0]


def _look_for(need: Need, known: str, evidence: Evidence) -> tuple[str, bool]:
    if not isinstance(need, Fact):
        return evidence.whole_text(need.source)
    found = re.search(need.pattern, known)
    return (found[1], True) if found else (UNKNOWN, False)


def _recovery(need: Need, name: str, said: str, evidence: Evidence) -> tuple[str, Action] | None:
    """What to say and do next about missing evidence. None once nothing is left to try."""
    recalling, repeating = f"Missing {name}: recalling.", f"Missing {name}: looking again."
    if said.count(recalling) < _MOST_RECALLS and (recall := evidence.next_recall(need.source)):
        return recalling, recall
    return (repeating, need.source) if said.count(repeating) < _MOST_REPEATS else None
