"""Notes that Limpet adds to a result, and the warning against rewriting a file from a cut view."""

import re

from policies.actions import Action
from policies.context import Context
from policies.conversation import Result
from policies.decision import WARNING, Edit
from policies.escapes import escape
from policies.keys import cores
from policies.markers import MARKER_ID, MARKER_TEXT, recall_command

_FIRST_STRING = re.compile(r'"output": ?"|": ?"')
_MAX_COMMANDS = 8


def append_note(
    result: Result, text: str, reason: str, *, first: int = 0, last: int = 0, subject: str = ""
) -> list[Edit]:
    """An edit that adds `text` to a result, placed so that JSON output stays valid. Empty if it has no text part."""
    texts = [result.parts[core.part][core.start : core.end] for core in cores(result.parts)]
    prose = [index for index, part in enumerate(texts) if not (part[:1] in ("{", "[") and part[-1:] in ("}", "]"))]
    if not texts:
        return []
    core = prose[-1] if prose else len(texts) - 1
    strings = [] if prose else list(_FIRST_STRING.finditer(texts[core], 0, 2_000))
    if strings:
        at = max(strings, key=lambda match: match[0].startswith('"output')).end()
        return [Edit(core, at, at, escape(text + "\n"), reason, first, last, subject=subject)]
    at = len(texts[core])
    return [Edit(core, at, at, "\n" + text if at else text, reason, first, last, subject=subject)]


def warn_of_rewrite(result: Result, action: Action, context: Context) -> list[Edit]:
    """A warning if the call overwrote a file that the agent saw only in part, or wrote a marker into one."""
    if result.flagged or not action.changes:
        return []
    commands = [
        recall_command(earlier.marker_id, earlier.gaps[0][0], earlier.gaps[-1][1])
        for path in action.overwrites
        for earlier in context.cut_reads(path)
    ]
    problem = "this call replaced a file of which some lines were never shown to you, so they may be lost"
    quoted = [line for line in action.written.split("\n") if MARKER_TEXT.search(line)]
    if ours := [found for line in quoted for found in MARKER_ID.findall(line) if found in context.marker_ids]:
        problem = "this call wrote a limpet marker into a file, in place of the lines that the marker stands for"
        commands = commands or [f"echo limpet:recall {marker_id}" for marker_id in ours]
    if not commands:
        return []
    listed = "; ".join(list(dict.fromkeys(commands))[:_MAX_COMMANDS])
    return append_note(
        result, f"[limpet: WARNING: {problem}. Restore what is needed. To see them run: {listed}]", WARNING
    )
