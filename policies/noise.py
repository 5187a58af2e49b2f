"""Lines of a log that carry nothing: progress, passing tests, download and compile chatter, one line over and over."""

import re

from policies.cuts import Cut
from policies.decision import NOISE
from policies.failure import undecorated
from policies.view import View

MIN_LINES = 5

_PASSING = re.compile(
    r"""
      \s{0,40}(?: [✓✔√]\s | ok\s{1,4}\d | PASS(?:ED)?\s | \(pass\)\s | ---\ PASS: | ===\ (?:RUN|PAUSE|CONT|NAME)\s
                | \[\ {1,8}OK\ \] | \[\ RUN\ {1,8}\] )
    | ok\s{1,4}\S{1,300}\s{1,8}(?:\d|\(cached\)) | \?\s{1,8}\S{1,300}\s{1,8}\[no\ test\ files\]
    | \S{1,300}::.{1,300}?\ PASSED\b | \S{1,300}\.py\ \.{1,300}(?:\s{1,200}\[\ {0,2}\d{1,3}%\])?\s?$
    | test.{1,300}\ \.\.\.\ ok\s?$
    """,
    re.VERBOSE,
)
_CHATTER = re.compile(
    r"""
    \s{0,12}(?:
        (?:Compiling|Checking|Downloading|Downloaded|Fresh|Documenting)\ [\w.-]{1,100}\ v\d
      | (?:Collecting|Downloading|Using\ cached|Requirement\ already\ satisfied:|Unpacking|Setting\ up)\s
      | Preparing\ to\ unpack | Selecting\ previously\ unselected | (?:Get|Hit):\d | go:\ (?:downloading|finding)\s
      | npm\ http\ fetch | \[INFO\]\ Download(?:ing|ed)\ from | Applying\ \w{1,80}\.\w{1,200}\.\.\.\ OK
      | \[\ {0,2}\d{1,5}(?:%|/\d{1,5})\]\ (?:Building|Compiling|Built\ target)
      | \[command\]\S{0,60}git(?:\.exe)?\  | \*\ \[new\ (?:branch|tag)\]\ {1,20}\S{1,200}\ {1,200}->\ origin/
      | [0-9a-f]{12}:\ (?:Pulling|Waiting|Download|Verifying|Extracting|Pull\ complete|Already\ exists) )
    """,
    re.VERBOSE,
)
_PROGRESS = re.compile(
    r"(?:remote: )?(?:Counting|Compressing|Receiving|Resolving|Writing|Updating) \w{1,10}: {1,3}\d{1,3}%"
    r"|.{0,80}?(?:\d%\||[━█]{4}|\[={2,80}> {0,80}\])|[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏] |Progress: resolved \d"
)
_WORTH_READING = re.compile(r"\b(?:warn(?:ing)?|error|fail(?:ed|ure)?|deprecated|fatal)\b(?![-_])", re.IGNORECASE)
_PROGRESS_WORDS = "progress"


def _noise_in(line: str) -> str:
    """What kind of noise a line is, in the words of its marker."""
    line = undecorated(line[:1000] if "\r" not in line else line)
    if _PASSING.match(line):
        return "passing tests"
    if "\r" in line and line.count("\r") >= 3:
        words = _PROGRESS_WORDS
    else:
        words = "build and download steps" if _CHATTER.match(line) else _PROGRESS_WORDS if _PROGRESS.match(line) else ""
    return words if words and not _WORTH_READING.search(line) else ""


def find_noise(view: View, kept: set[int]) -> list[Cut]:
    """Stretches of noise outside the `kept` lines."""
    texts = view.texts
    kinds = ["" if index in kept else _noise_in(text) for index, text in enumerate(texts)]
    for index in range(1, len(texts)):
        if not kinds[index] and texts[index] == texts[index - 1] and index not in kept:
            kinds[index] = "copies of the line above"
    for index in range(1, len(texts) - 1):  # One empty line does not end a stretch.
        if kinds[index - 1] and kinds[index + 1] and index not in kept and not undecorated(texts[index][:400]).strip():
            kinds[index] = kinds[index - 1]
    cuts = []
    for start, stop in view.runs(index for index, words in enumerate(kinds) if words):
        if kinds[stop - 1] == _PROGRESS_WORDS and texts[stop - 1].count("\r") < 3:
            stop -= 1  # The last state says how it ended.
        found = list(dict.fromkeys(kinds[start:stop]))
        if stop - start >= MIN_LINES or found == [_PROGRESS_WORDS]:
            cuts.append(Cut(start, stop, NOISE, ", ".join(found)))
    return cuts
