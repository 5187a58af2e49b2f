"""Source code folds by whole definitions, and only when the agent is plainly looking for a named one.

Imports, types and signatures stay, and so do the target, what it calls and what calls it. The bodies of the other
definitions are open to the judge.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policies.actions import TEST_PATH, file_name, same_file
from policies.cuts import MIN_GAP_LINES, Cut
from policies.decision import JUDGE
from policies.definitions import Definition, definitions_in, grammar_for
from policies.kinds import SOURCE
from policies.markers import quoted
from policies.scene import Proposal, Scene
from policies.shell import LIST, READ, SEARCH


class _Reach(NamedTuple):
    """Which reads a level may fold."""

    min_lines: int
    min_range_lines: int | None
    """None leaves every numbered range whole."""
    needs_target: bool
    folds_tests: bool
    """Tests are read to be mended or imitated, so those beside the named one matter too."""


_REACH = {
    "careful": _Reach(120, None, True, False),
    "balanced": _Reach(120, 200, True, True),
    "aggressive": _Reach(80, 120, False, True),
}
_MIN_PART_CHARS = 6
"""A name this long also finds the definitions whose names contain it, as a search for it would."""
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


def _may_fold(scene: Scene, reach: _Reach) -> bool:
    action = scene.action
    if not scene.may_judge or not action.reads or not action.kinds <= {READ, LIST, SEARCH}:
        return False
    changed = [path for step in scene.context.steps for path in step.action.changes]
    for read in action.reads:
        if any(same_file(read.path, path) for path in changed):  # The agent works on this file, and not on one part.
            return False
        if TEST_PATH.search(file_name(read.path)) and not reach.folds_tests:
            return False
        is_range = read.first is not None or read.last is not None
        length = (read.last or len(scene.view) + (read.first or 1)) - (read.first or 1)
        if is_range and (reach.min_range_lines is None or length < reach.min_range_lines):
            return False
    return len(scene.view.content) >= reach.min_lines * len(action.reads) and not scene.intent.wants_everything


def _definitions(scene: Scene) -> Iterator[Definition]:
    """Each stretch between the client's truncation notices is parsed by itself."""
    view = scene.view
    grammars = {grammar_for(read.path) for read in scene.action.reads}
    if len(grammars) == 1 and (grammar := grammars.pop()):
        for start, stop in view.runs(view.content):
            start -= start == 1 and 0 in view.content  # An indented first line is fixed, but is part of the code.
            for one in definitions_in(view.bodies[start:stop], grammar):
                yield Definition(one.name, one.owners, *(start + line for line in one[2:]))


def _is_target(definition: Definition, names: frozenset[str]) -> bool:
    own = (definition.name, *definition.owners)
    return any(name == one or (len(name) >= _MIN_PART_CHARS and name in one) for name in names for one in own)


def _unrelated(scene: Scene, definitions: Sequence[Definition], reach: _Reach) -> list[Definition]:
    names, bodies = scene.intent.names, scene.view.bodies
    targets = [one for one in definitions if _is_target(one, names)]
    if reach.needs_target and not any(_is_target(one, scene.intent.targets) for one in targets):
        return []
    words = {one: set(_IDENTIFIER.findall("\n".join(bodies[one.start : one.stop]))) for one in definitions}
    called = set().union(*(words[one] for one in targets))
    wanted = names | {one.name for one in targets}
    return [
        one for one in definitions if one not in targets and one.name not in called and wanted.isdisjoint(words[one])
    ]


def propose(scene: Scene, taken: set[int]) -> Proposal:
    reach = _REACH[scene.level]
    if not _may_fold(scene, reach) or (reach.needs_target and not scene.intent.targets):
        return Proposal()
    return Proposal(
        [
            Cut(one.body_start, one.body_stop, JUDGE, f"body of {quoted(one.name)}", kind=SOURCE)
            for one in _unrelated(scene, list(_definitions(scene)), reach)
            if one.body_stop - one.body_start >= MIN_GAP_LINES
            and taken.isdisjoint(range(one.body_start, one.body_stop))
        ]
    )
