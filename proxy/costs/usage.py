"""Token counts of one request, in one shape for every provider. A count that was not reported is None."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Usage:
    input: int | None = None
    """The whole prompt, cache reads and writes included."""
    cache_read: int | None = None
    cache_write: int | None = None
    """Writes of every lifetime."""
    cache_write_1h: int | None = None
    """The part of `cache_write` that is kept for an hour."""
    output: int | None = None

    @classmethod
    def from_anthropic(cls, usage: object) -> Self:
        """Messages reports plain input, reads and writes apart; the total is their sum."""
        plain = _count(usage, "input_tokens")
        read = _count(usage, "cache_read_input_tokens")
        write = _count(usage, "cache_creation_input_tokens")
        return cls(
            input=None if plain is None else plain + (read or 0) + (write or 0),
            cache_read=read,
            cache_write=write,
            cache_write_1h=_count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
            output=_count(usage, "output_tokens"),
        )

    @classmethod
    def from_responses(cls, usage: object) -> Self:
        return cls._from_openai(usage, "input_tokens", "output_tokens")

    @classmethod
    def from_chat(cls, usage: object) -> Self:
        return cls._from_openai(usage, "prompt_tokens", "completion_tokens")

    @classmethod
    def _from_openai(cls, usage: object, prompt: str, output: str) -> Self:
        return cls(
            input=_count(usage, prompt),
            cache_read=_count(usage, f"{prompt}_details", "cached_tokens"),
            cache_write=_count(usage, f"{prompt}_details", "cache_write_tokens"),
            output=_count(usage, output),
        )


def _count(value: object, *path: str) -> int | None:
    """The token count at `path`, or None for anything that is not one."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**53 else None
