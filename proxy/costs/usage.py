"""Token counts of one request, in one shape for every provider. A count that was not reported is None."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

REGIONAL = "regional"
_COUNTS = ("input", "cache_read", "cache_write", "cache_write_1h", "output")
"""The fields of `Usage` that every provider may report."""
_OPENAI_TIERS = ("priority", "fast", "ultrafast", "flex", "scale")
_UNCOUNTED_PASSES = ("compaction", "advisor_message")
"""The entries of `iterations` that Messages bills and leaves out of its totals."""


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
    cache_write_12h: int = 0
    """The part of `cache_write` that was reported as kept for twelve hours."""
    tiers: tuple[str, ...] = ()
    """What moved the price off the standard one, such as `fast`, `priority` or `regional`."""
    passes: tuple[tuple[str | None, "Usage"], ...] = ()
    """Other work billed with this request, such as a compaction, each with its model if it names one.

    The counts above leave it out, so that `input` stays the size of the conversation.
    """

    def summed(self) -> "Usage":
        """With the other passes added to the counts: for totals of tokens, not for pricing."""
        sums = {
            count: getattr(self, count) + sum(getattr(one, count) or 0 for _, one in self.passes)
            for count in _COUNTS
            if getattr(self, count) is not None
        }
        return replace(self, passes=(), **sums)

    @classmethod
    def from_anthropic(cls, usage: object) -> Self:
        tiers = ("fast",) * (_at(usage, "speed") == "fast") + (REGIONAL,) * (_at(usage, "inference_geo") == "us")
        listed = _at(usage, "iterations")
        passes = tuple(
            (model if isinstance(model := _at(one, "model"), str) else None, cls._of_anthropic_pass(one))
            for one in (listed if isinstance(listed, list) else ())
            if _at(one, "type") in _UNCOUNTED_PASSES
        )
        return replace(cls._of_anthropic_pass(usage), tiers=tiers, passes=passes)

    @classmethod
    def _of_anthropic_pass(cls, usage: object) -> Self:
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
    def from_responses(cls, usage: object, service_tier: object = None) -> Self:
        """`service_tier` is the reply's, which names the tier that really served the request."""
        return cls._from_openai(usage, "input_tokens", "output_tokens", service_tier)

    @classmethod
    def from_chat(cls, usage: object, service_tier: object = None) -> Self:
        return cls._from_openai(usage, "prompt_tokens", "completion_tokens", service_tier)

    @classmethod
    def _from_openai(cls, usage: object, prompt: str, output: str, service_tier: object) -> Self:
        details = _at(usage, f"{prompt}_details")
        return cls(
            input=_count(usage, prompt),
            cache_read=_count(details, "cached_tokens"),
            cache_write=_count(details, "cache_write_tokens"),
            output=_count(usage, output),
            cache_write_12h=_count(details, "cache_write_tokens_details", "ttl_12h_tokens") or 0,
            tiers=tuple(tier for tier in _OPENAI_TIERS if tier == service_tier),
        )


def _at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _count(value: object, *path: str) -> int | None:
    """The token count at `path`, or None for anything that is not one."""
    value = _at(value, *path)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**53 else None


def extras_of(usage: Usage) -> str | None:
    """What `usage` holds beyond its five counts, as JSON for the ledger. Most requests have none."""
    if not (usage.cache_write_12h or usage.tiers or usage.passes):
        return None
    passes = [[model, *(getattr(one, count) for count in _COUNTS)] for model, one in usage.passes]
    return json.dumps({"cache_write_12h": usage.cache_write_12h, "tiers": usage.tiers, "passes": passes})


def with_extras(usage: Usage, extras: str | None) -> Usage:
    if extras is None:
        return usage
    stored = json.loads(extras)
    passes = tuple((model, Usage(*counts)) for model, *counts in stored["passes"])
    return replace(usage, cache_write_12h=stored["cache_write_12h"], tiers=tuple(stored["tiers"]), passes=passes)
