"""The words and lines that a conversation already holds, so that what a result adds can be told from what it repeats."""

import re
from collections.abc import Iterable

WORD = re.compile(r"[A-Za-z0-9_]{4,}")
MIN_TELLING_CHARS = 20
"""A shorter line, such as `return nil`, says nothing about where it came from."""

_SCANNED_CHARS = 400_000
_MAX_ENTRIES = 60_000
_MAX_WORD_CHARS = 128


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text, 0, _SCANNED_CHARS))


def bare(line: str) -> str:
    """A line without its indentation or diff sign."""
    return line.lstrip("+- \t").rstrip()


class Vocabulary:
    """Bounded. What does not fit counts as new for ever, which errs towards keeping."""

    def __init__(self) -> None:
        self.words: set[str] = set()
        self.lines: set[int] = set()
        """Hashes of `bare` lines."""

    def __len__(self) -> int:
        return len(self.words) + len(self.lines)

    def add(self, lines: Iterable[str]) -> None:
        text = "\n".join(lines)[:_SCANNED_CHARS]
        if len(self.words) < _MAX_ENTRIES:
            self.words.update(word for word in words_in(text) - self.words if len(word) <= _MAX_WORD_CHARS)
        if len(self.lines) < _MAX_ENTRIES:
            self.lines.update([hash(bare(line)) for line in text.split("\n") if len(line) >= MIN_TELLING_CHARS])
