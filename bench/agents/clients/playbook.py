"""A scripted model that follows a list of steps for each task, whichever client asks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.agents.clients.actions import Action
from bench.agents.clients.toolbox import Toolbox, toolbox_for
from bench.simulator.model import Prompt, Reply, Text

Step = Sequence[Action] | Reply | Callable[[Prompt, Toolbox], Reply]
"""Actions to take in parallel, a fixed reply, or a function that works one out from what reached the model."""

_ASKS_FOR_A_SUMMARY = ("CRITICAL: Respond with TEXT ONLY", "You are performing a CONTEXT CHECKPOINT COMPACTION")


def asks_for_summary(prompt: Prompt) -> bool:
    """Whether the provider or the client is compacting the history."""
    return prompt.compacting or any(text.startswith(_ASKS_FOR_A_SUMMARY) for text in prompt.texts("user")[-1:])


@dataclass
class Playbook:
    """It keeps no state: the latest task in the history and the turns since then say which step is next.

    To go on after a compaction, `summarize` must name a task.
    """

    workspace: Path
    tasks: Mapping[str, Sequence[Step]]
    raw: bool = False  # In Codex's code mode, print a command's output in place of its JSON result.
    summarize: Callable[[Prompt], str] = lambda prompt: "Work on the project."

    def __call__(self, prompt: Prompt) -> Reply:
        if asks_for_summary(prompt):
            return Reply(self.summarize(prompt))
        box = toolbox_for(prompt, self.workspace, raw=self.raw)
        if box is None:
            return Reply("A title")
        step = self._next_step(prompt)
        if isinstance(step, Reply):
            return step
        return step(prompt, box) if callable(step) else box.reply(*step)

    def _next_step(self, prompt: Prompt) -> Step:
        for index, entry in reversed(list(enumerate(prompt.history))):
            for task, steps in self.tasks.items():
                if isinstance(entry, Text) and entry.role in ("user", "summary") and task in entry.text:
                    return steps[replace(prompt, history=prompt.history[index:]).turns]
        raise LookupError("the history holds none of the playbook's tasks")
