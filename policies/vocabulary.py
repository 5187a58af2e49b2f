"""The words and lines that a conversation already holds, to tell what a result adds from what it repeats."""

import re
from collections.abc import Iterable

WORD = re.compile(r"[A-Za-z0-9_]{6,}")

_LOCATION = re.compile(r"\s{0,200}+(?:\d{1,9}+[\t→:-]|[^\s:]{1,400}+:\d{1,9}+:|[^\s:]{1,400}?\.\w{1,8}+-\d{1,9}+-)")
_SCANNED_CHARS = 400_000
_MAX_ENTRIES = 60_000
_MAX_WORD_CHARS = 128


def unfolded(text: str) -> str:
    """`text` with escaped line breaks and tabs undone, so that `\\nname` is not taken for a word."""
    return text.replace("\\n", "\n").replace("\\t", "\t") if "\\" in text else text


def words_in(text: str) -> set[str]:
    return set(WORD.findall(unfolded(text[:_SCANNED_CHARS])))


def bare(line: str) -> str:
    """What a line says, without its path, number, diff sign and indentation."""
    location = _LOCATION.match(line) if ":" in line or "-" in line or line[:8].strip()[:1].isdigit() else None
    text = (line[location.end() :] if location else line).strip()
    return text[1:].lstrip() if text.startswith(("+", "-")) else text


class Vocabulary:
    """Bounded. What does not fit counts as new for ever, which errs towards keeping."""

    def __init__(self) -> None:
        self.words: set[str] = set()
        self.lines: set[int] = set()
        """Hashes of `bare` lines."""

    def __len__(self) -> int:
        return len(self.words) + len(self.lines)

    def add(self, texts: Iterable[str]) -> None:
        text = "\n".join(texts)[:_SCANNED_CHARS]
        if len(self.words) < _MAX_ENTRIES:
            self.words.update(word for word in words_in(text) - self.words if len(word) <= _MAX_WORD_CHARS)
        if len(self.lines) < _MAX_ENTRIES:
            self.lines.update(map(hash, map(bare, set(text.split("\n")))))
