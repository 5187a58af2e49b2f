"""Reads a client's command line without owning its grammar. Nothing after `--` is an option."""

from collections.abc import Collection, Iterator, Sequence


def end_of_options(words: Sequence[str]) -> int:
    return words.index("--") if "--" in words else len(words)


def has_flag(words: Sequence[str], *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in words[: end_of_options(words)])


def _occurrences(words: Sequence[str], names: Collection[str]) -> Iterator[tuple[range, str]]:
    index, end = 0, end_of_options(words)
    while index < end:
        word, length = words[index], 1
        if word in names and index + 1 < end:
            length = 2
            yield range(index, index + 2), words[index + 1]
        elif word.startswith("--") and "=" in word and word.partition("=")[0] in names:
            yield range(index, index + 1), word.partition("=")[2]
        elif len(word) > 2 and word[:2] in names:
            yield range(index, index + 1), word[2:].removeprefix("=")
        index += length


def option_values(words: Sequence[str], *names: str) -> list[str]:
    """The values of `--name value`, `--name=value`, `-n value` and `-nvalue`, in order."""
    return [value for _, value in _occurrences(words, names)]


def last_value(words: Sequence[str], *names: str) -> str | None:
    return next(reversed(option_values(words, *names)), None)


def without_option(words: Sequence[str], *names: str) -> list[str]:
    taken = {index for place, _ in _occurrences(words, names) for index in place}
    return [word for index, word in enumerate(words) if index not in taken]
