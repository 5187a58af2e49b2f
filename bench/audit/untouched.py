"""Everything but tool-result text arrives as it was sent."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from bench.audit.bodies import Json, Path, count_respelt, differences, dotted, get, listed
from bench.audit.directory import Declaration
from bench.audit.marks import CLEAR_TOOL_USES, Permits, boundary_edit
from bench.audit.report import Problem
from bench.audit.request import Request

_CONTEXT = "context_management"
_NEVER_DECLARED = ("messages", "input", "system", "instructions", "tools")


def check_signed(request: Request) -> Iterator[Problem]:
    received, forwarded = request.received.signed, request.forwarded.signed
    for one, other in zip_longest(received, forwarded):
        if one is None or other is None or one.path != other.path or one.value != other.value:
            counts = f"{len(received)} received, {len(forwarded)} forwarded"
            yield Problem("signed", dotted((one or other).path), f"a signed block was changed, moved or lost; {counts}")
            return


def check_untouched(request: Request, permits: Permits, declared: Declaration) -> Iterator[Problem]:
    received, forwarded = request.received, request.forwarded
    due = boundary_edit(request, permits) or request.record.trial_edit
    if due and due not in _edits(forwarded.json):
        yield Problem("prefix", _CONTEXT, "the edit that holds the recorded boundary in place is missing or different")
    if request.record.betas_added and not (due or declared.context_edits or declared.fields):
        yield Problem("untouched", "anthropic-beta", "a beta was added, with no recorded edit that needs it")
    if forwarded is received:
        return
    before, after = _less_additions(received.json, forwarded.json, due, declared)
    texts = {path for block in received.blocks for path in block.texts}
    changed = list(differences(before, after))
    for path in changed:
        if path not in texts or not isinstance(get(after, *path), str):
            yield Problem("untouched", dotted(path), "it differs from what the client sent, and is no result's text")
            return
    if after is forwarded.json and count_respelt(received.raw, forwarded.raw) > len(changed):
        yield Problem("untouched", "the body", "its spacing or escapes differ from what the client sent")


def _edits(body: Json) -> list[Any]:
    return listed(body.get(_CONTEXT)) or listed(get(body, _CONTEXT, "edits"))


def _less_additions(before: Json, after: Json, due: Json | None, declared: Declaration) -> tuple[Json, Json]:
    """Both bodies without what may be added to them. They are the same objects if nothing was."""
    own = _edits(before)
    added = [edit for edit in _edits(after) if edit not in own]
    allowed = [*declared.context_edits, *([CLEAR_TOOL_USES] if due and added.count(due) == 1 else [])]
    kinds = [get(edit, "type") for edit in added]
    is_permitted = all(kind in allowed and kinds.count(kind) == 1 for kind in kinds)
    if added and is_permitted and [edit for edit in _edits(after) if edit not in added] == own:
        path = (_CONTEXT,) if isinstance(after[_CONTEXT], list) else (_CONTEXT, "edits")
        before, after = _without(before, path), _without(after, path)
    for name in declared.fields:
        member = tuple(name.split("."))
        if member[0] not in _NEVER_DECLARED and get(before, *member) != get(after, *member):
            before, after = _without(before, member), _without(after, member)
    return before, after


def _without(value: Json, path: Path) -> Json:
    """A copy that lacks the member at `path`, and any object that held nothing else."""
    name, rest = str(path[0]), dict(value)
    if len(path) > 1 and isinstance(value.get(name), dict) and (inner := _without(value[name], path[1:])):
        rest[name] = inner
    else:
        rest.pop(name, None)
    return rest
