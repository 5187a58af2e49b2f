"""The output of builds, tests, installs, hooks and CI loses what repeats a pattern, from the first token.

The verdict, each distinct warning, lines of a rare shape and the results of tests that were named all stay.
"""

import re
from collections.abc import Iterator

from policies.commands import Purpose
from policies.failure import lines_around, undecorated
from policies.noise import TEST_LINES, find_noise, is_redrawn, known_shape
from policies.scene import Proposal, Scene

_MIN_NOISE_CHARS = 700
"""With less to gain, one fetch in twenty would cost more than all such cuts save."""
_CLOSING_LINES = 2
_LINES_THAT_EXPLAIN_A_FAILURE = 15
_MIN_FAILED_LOG_LINES = 60
"""In a short failed output, the lines that look alike are usually the list of what is wrong."""
_MAX_TESTS_OF_A_FILE = 25
"""A path that selects more tests than this names a suite, and not its tests."""
_MAX_LINES_WITH_A_NAME = 40
_SHARED_WORDS = 2
_WORD = re.compile(r"\w{4,}")


def _named_tests(scene: Scene) -> Iterator[int]:
    """The results of tests that the command selects by name, or that the agent has just written."""
    texts = scene.view.texts
    for name in {*scene.action.selectors, *scene.intent.new_tests}:
        lowered = name.lower()
        lines = [line for line, text in enumerate(texts) if lowered in text.lower()]
        results = [line for line in lines if known_shape(undecorated(texts[line])) in TEST_LINES] or lines
        is_a_place = any(sign in name for sign in "/.:") or results is lines
        if not is_a_place or len(results) <= _MAX_TESTS_OF_A_FILE:
            yield from results


def _asked_about(scene: Scene) -> Iterator[int]:
    """Lines with a name that was just mentioned or searched for, or with several words of the human's question."""
    texts, intent = scene.view.texts, scene.intent
    for name in intent.names:
        if len(lines := [line for line, text in enumerate(texts) if name in text]) <= _MAX_LINES_WITH_A_NAME:
            yield from lines
    if sought := [text.lower() for text in scene.action.sought]:
        yield from (line for line, text in enumerate(texts) if any(one in text.lower() for one in sought))


def _answers_the_question(scene: Scene, text: str) -> bool:
    return len(scene.intent.question_words.intersection(_WORD.findall(text.lower()))) >= _SHARED_WORDS


def _open_to_patterns(scene: Scene) -> set[int]:
    view = scene.view
    if scene.action.purpose < Purpose.WORK or (scene.has_failed and len(view) < _MIN_FAILED_LOG_LINES):
        return set()
    # A failure in words that Limpet does not know is explained near the end.
    failures = [*scene.failures, len(view) - 1] if scene.has_failed else []
    lines = set(view.content) - lines_around(failures, _LINES_THAT_EXPLAIN_A_FAILURE)
    return {line for line in lines if not _answers_the_question(scene, view.texts[line])}


def propose(scene: Scene, taken: set[int]) -> Proposal:
    view, purpose = scene.view, scene.action.purpose
    if purpose == Purpose.ANSWER:
        return Proposal()
    said = [line for line in view.content if view.texts[line].strip() and not is_redrawn(view.texts[line])]
    stay = {*_named_tests(scene), *said[-_CLOSING_LINES:]}
    if not scene.may_cut:
        return Proposal(stay=stay)
    kept = taken | stay | set(_asked_about(scene))
    if scene.intent.is_about_time:
        return Proposal(find_noise(view, kept, tests=False), stay)
    cuts = find_noise(view, kept, tests=scene.action.runs_tests, patterned=_open_to_patterns(scene))
    is_worth_it = sum(view.size(cut.start, cut.stop) for cut in cuts) >= _MIN_NOISE_CHARS
    return Proposal(
        cuts if is_worth_it else (), stay, ignores_times=purpose == Purpose.WORK or "watch" in scene.action.command
    )
