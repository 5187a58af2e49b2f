"""Reads evidence out of a prompt, and works out which recall would bring back more."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bench.agents.clients import Action, Shell, Toolbox
from bench.simulator import Prompt
from bench.simulator.model import Result

_GAP = re.compile(r"\[limpet: (?!WARNING|old results were cleared).*\]$", re.MULTILINE)
_RECALL = re.compile(r"echo limpet:recall (\w+) (\d+)-(\d+)")
_RESUMES = re.compile(r"\[limpet: .* line (\d+) follows\]")
_REMINDER = re.compile(r"\s*<system-reminder>.*", re.DOTALL)


@dataclass(frozen=True)
class Evidence:
    """Only `prompt` is read: never the workspace, the store or the task's answer."""

    prompt: Prompt
    box: Toolbox

    def outputs(self) -> list[str]:
        return [self.box.output(result) for result in self.prompt.results if not result.cleared]

    def next_recall(self, source: Action) -> Shell | None:
        """The first recall for `source` that has not been made, or whose answer has since been cleared."""
        return next((recall for recall, result in self._recalls(source) if result is None), None)

    def whole_text(self, source: Action) -> tuple[str, bool]:
        """The text with recalled lines back in their gaps, and whether that is all of it."""
        latest = self._latest(source)
        if latest is None:
            return "", False
        recalled, lines, is_whole = self._recalled_lines(source), [], True
        for line in self._text(latest).split("\n"):
            if gap := line.startswith("[limpet: ") and _GAP.match(line):
                span = _RECALL.search(gap[0])
                numbers = range(int(span[2]), int(span[3]) + 1) if span else ()
                lines += [recalled[number] for number in numbers if number in recalled]
                is_whole &= bool(numbers) and all(number in recalled for number in numbers)
            elif not line.startswith("[limpet: "):
                lines.append(line)
        return "\n".join(lines).rstrip(), is_whole

    def _latest(self, action: Action) -> Result | None:
        results = self.box.results(self.prompt, action)
        return results[-1] if results and not results[-1].cleared else None

    def _text(self, result: Result) -> str:
        return _REMINDER.sub("", self.box.source(result))

    def _recalls(self, source: Action) -> Iterator[tuple[Shell, Result | None]]:
        """The model cannot know which gap holds what it needs, so it asks for all of them, a page at a time."""
        result = self._latest(source)
        while result and (spans := _RECALL.findall("\n".join(_GAP.findall(self._text(result))))):
            recall = Shell(f"echo limpet:recall {spans[0][0]} {spans[0][1]}-{spans[-1][2]}")
            page, result = result, self._latest(recall)
            if result is page:
                return
            yield recall, result

    def _recalled_lines(self, source: Action) -> dict[int, str]:
        lines = {}
        for recall, result in self._recalls(source):
            number = int(_RECALL.findall(recall.command)[0][1])
            for line in self._text(result).split("\n") if result else ():
                if line.startswith("[limpet: ") and not _RESUMES.match(line):
                    break
                if resumes := _RESUMES.match(line):
                    number = int(resumes[1])
                else:
                    lines[number], number = line, number + 1
        return lines
