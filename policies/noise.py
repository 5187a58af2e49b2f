"""The lines of a by-product that carry nothing: those of a well-known shape, and those that repeat a pattern."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from policies.cuts import MIN_GAP_LINES, Cut
from policies.decision import NOISE
from policies.failure import speaker_and_words
from policies.kinds import BY_PRODUCT
from policies.markers import counted, quoted
from policies.patterns import find_patterns, words_of
from policies.view import View

MIN_LINES = MIN_GAP_LINES

PASSING, _SUITES, _STARTS = "passing test", "line of passing suites", "test start"
_STEPS, _PROGRESS, _COPIES = "build or download step", "progress line", "copy of a line above"
TEST_LINES = (PASSING, _SUITES, _STARTS)
_SHAPES = {
    PASSING: r"""
          \s{0,40}(?: [✓✔√]\s(?!.*\(\d{1,6}\ tests?\)) | ok\s{1,4}\d{1,9}(?:\ |$) | PASSED\s | \(pass\)\s | ---\ PASS:
                    | \[\ {1,8}OK\ \] )
        | \S{1,300}::.{1,300}?\ PASSED\b | test.{1,300}\ \.\.\.\ ok\s?$""",
    _SUITES: r"""
          \s{0,40}(?:[✓✔√]|PASS)\s | ok\s{1,4}\S{1,300}\s{1,8}(?:\d|\(cached\))
        | \?\s{1,8}\S{1,300}\s{1,8}\[no\ test\ files\]
        | \S{1,300}\.py\ \.{1,300}(?:\s{1,200}\[\ {0,2}\d{1,3}%\])?\s?$""",
    _STARTS: r"\s{0,40}(?:===\ (?:RUN|PAUSE|CONT|NAME)\s|\[\ RUN\ {1,8}\])",
    _STEPS: r"""\s{0,12}(?:
          (?:Compiling|Checking|Downloading|Downloaded|Fresh|Documenting)\ [\w.-]{1,100}\ v\d
        | (?:Collecting|Downloading|Using\ cached|Requirement\ already\ satisfied:|Unpacking|Setting\ up)\s
        | Preparing\ to\ unpack | Selecting\ previously\ unselected | (?:Get|Hit):\d | go:\ (?:downloading|finding)\s
        | npm\ http\ fetch | \[INFO\]\ Download(?:ing|ed)\ from | Applying\ \w{1,80}\.\w{1,200}\.\.\.\ OK
        | \[\ {0,2}\d{1,5}(?:%|/\d{1,5})\]\ (?:Building|Compiling|Built\ target)
        | \[command\]\S{0,60}git(?:\.exe)?\  | \*\ \[new\ (?:branch|tag)\]\ {1,20}\S{1,200}\ {1,200}->\ origin/
        | [0-9a-f]{12}:\ (?:Pulling|Waiting|Download|Verifying|Extracting|Pull\ complete|Already\ exists) )""",
    _PROGRESS: r"""
          (?:remote:\ )?(?:Counting|Compressing|Receiving|Resolving|Writing|Updating)\ \w{1,10}:\ {1,3}\d{1,3}%
        | [^|]{0,80}?(?:\d%\|[\ #█-▏]|[━█]{4}|\[={2,80}>\ {0,80}\]|\[[=>\ ]{10,80}\]\ \d)
        | [⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]\  | Progress:\ resolved\ \d""",
}
"""These need no company to be recognised, and let a marker say what the lines are. Patterns find all other noise."""
_SHAPE = re.compile("|".join(f"({shape})" for shape in _SHAPES.values()), re.VERBOSE)
_SHAPE_NAMES = ("", *_SHAPES)

WARNING = re.compile(
    r"(?<![\w/+-])(?:\w{0,30}warn(?:ing)?|error|fail(?:ed|ure)?|deprecated|fatal|conflict)\b(?![-_/]|\.\w)",
    re.IGNORECASE,
)
_NOT_A_PLAIN_PASS = re.compile(r"#\s?(?:skip|todo)|coverage:|\b(?:flaky|retry|retried)\b.{0,20}$", re.IGNORECASE)
_FINDING = re.compile(
    r"\s{0,40}(?:[-+<>!|]\s|[-+]\S|at\s|File\s\"|\d{1,6}(?::\d{1,4}\s|\s{0,4}\|))|.{0,300}?\.\w{1,6}[:(]\d"
)
"""A place in the code, a frame of a trace or a line of a diff. Many alike are many things to mend."""
_TOTAL = re.compile(r"\b\d{1,9} (?:passed|passing|tests?|examples?|specs?)\b")
_MIN_REDRAWS = 3
_SCANNED_CHARS = 1_000
_TICKS = ("✓", "✔", "√")
_DOMINANT_SHARE = 0.7
_LISTED_SHAPES = 2


def is_redrawn(line: str) -> bool:
    return line.count("\r") >= _MIN_REDRAWS


def known_shape(line: str) -> str:
    """The name of the well-known kind of noise that an undecorated line is, if any."""
    match = _SHAPE.match(line, 0, _SCANNED_CHARS)
    name = _SHAPE_NAMES[match.lastindex or 0] if match else _PROGRESS if is_redrawn(line) else ""
    if name in TEST_LINES:
        return "" if _NOT_A_PLAIN_PASS.search(line, 0, _SCANNED_CHARS) else name
    return name if name and not WARNING.search(line) else ""


def _unlike_their_peers(lines: Mapping[int, str], names: Mapping[int, str]) -> Iterator[int]:
    """Lines of a well-known shape that say more or less than most of their like. Bad news may follow a tick."""
    peers: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for line, name in names.items():
        opening = "".join(lines[line].split(maxsplit=1)[:1])
        if name != _PROGRESS:
            peers[name, opening if name == _STEPS or opening in _TICKS else ""][line] = lines[line]
    for (_, opening), group in peers.items():
        lengths = {line: len(words_of(text)) for line, text in group.items()}
        [(usual, count)] = Counter(lengths.values()).most_common(1)
        if count >= _DOMINANT_SHARE * len(group):
            yield from (line for line, length in lengths.items() if length != usual)
            yield from (row for one in (find_patterns(group) if opening in _TICKS else ()) for row in one.odd)


def _name_patterns(lines: Mapping[int, str], names: dict[int, str]) -> None:
    """Name the lines that repeat a message. The first of each pattern stays, as its example."""
    telling = (WARNING.search, _FINDING.match, _TOTAL.search)
    plain = {line: text for line, text in lines.items() if not any(tells(text) for tells in telling)}
    for pattern in find_patterns(plain):
        if pattern.has_words:
            usual = [row for row in pattern.rows if row not in pattern.odd and row not in names]
            names.update(dict.fromkeys(usual[1:], f'line like "{quoted(pattern.template)}"'))


def _describe(names: list[str]) -> str:
    counts = Counter(name for name in names if name not in ("", _STARTS)) or Counter(filter(None, names))
    main = [
        (name, count) for name, count in counts.most_common(_LISTED_SHAPES) if count >= MIN_LINES or len(counts) == 1
    ]
    others = counts.total() - sum(count for _, count in main)
    rest = [counted(others, "more line like those shown" if main else "line like those shown")] if others else []
    return ", ".join([*(counted(count, name) for name, count in main), *rest])


def find_noise(view: View, kept: set[int], *, tests: bool = True, patterned: Collection[int] = ()) -> list[Cut]:
    """Stretches of noise outside the `kept` lines. Patterns are looked for in the `patterned` lines only."""
    spoken = {line: speaker_and_words(text) for line, text in enumerate(view.texts) if line not in view.fixed}
    lines = {line: text for line, (_, text) in spoken.items()}
    names = {line: name for line, text in lines.items() if (name := known_shape(text))}
    spared = {*kept, *_unlike_their_peers(lines, names)}
    spared.update(line for line, name in names.items() if name in TEST_LINES and not tests)
    by_speaker: dict[str, dict[int, str]] = defaultdict(dict)
    for line in sorted(spoken.keys() & patterned):
        by_speaker[spoken[line][0]][line] = lines[line]
    for own in by_speaker.values():
        _name_patterns(own, names)
    warnings: set[tuple[str, str]] = set()
    for line, text in lines.items():
        if line not in names and text.strip() and (spoken[line] == spoken.get(line - 1) or spoken[line] in warnings):
            names[line] = _COPIES
        elif line in patterned and line not in names and WARNING.search(text, 0, _SCANNED_CHARS):
            warnings.add(spoken[line])
    blanks = (line for line, text in lines.items() if not text.strip() and line - 1 in names and line + 1 in names)
    names.update(dict.fromkeys(list(blanks), ""))
    cuts = []
    for start, stop in view.runs(line for line in sorted(names) if line not in spared):
        if names[stop - 1] == _PROGRESS and not is_redrawn(lines[stop - 1]):
            stop -= 1  # The last state says how it ended.
        if stop - start >= MIN_LINES or any(is_redrawn(lines[line]) for line in range(start, stop)):
            why = _describe([names[line] for line in range(start, stop)])
            cuts.append(Cut(start, stop, NOISE, why, kind=BY_PRODUCT))
    return cuts
