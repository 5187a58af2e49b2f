"""How the Claude models differ. An unknown name behaves like the newest Opus."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

_NAME = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d)(?:-(\d)(?!\d))?")
_CACHE_MINIMUMS = {
    ("opus", 48): 1024,
    ("opus", 47): 2048,
    ("opus", 46): 4096,
    ("opus", 45): 4096,
    ("sonnet", 50): 1024,
    ("sonnet", 46): 1024,
    ("haiku", 45): 4096,
}


@dataclass(frozen=True, slots=True)
class Traits:
    binding: Literal["enforced", "optional", "unchecked"]
    cache_minimum: int
    context_tokens: int
    system_messages: bool
    always_thinks: bool
    keeps_all_thinking: bool
    prefill: bool
    forced_tools: bool


@lru_cache(maxsize=64)
def traits(model: str) -> Traits:
    named = _NAME.search(model)
    family, version = (named[1], int(named[2]) * 10 + int(named[3] or 0)) if named else ("opus", 56)

    def since(**first: int) -> bool:
        return version >= first.get(family, 100)

    enforced = since(opus=56, sonnet=56, fable=52, mythos=51)
    return Traits(
        binding="enforced"
        if enforced
        else "optional"
        if since(opus=55, sonnet=55, haiku=55, fable=51)
        else "unchecked",
        cache_minimum=_CACHE_MINIMUMS.get((family, version), 512),
        context_tokens=200_000 if version <= 45 else 1_000_000,
        system_messages=since(opus=48, sonnet=55, haiku=55, fable=0, mythos=0),
        always_thinks=since(opus=55, sonnet=56, fable=0),
        keeps_all_thinking=since(opus=45, sonnet=46, haiku=55, fable=0, mythos=0),
        prefill=version < 46,
        forced_tools=not since(opus=55, sonnet=55, fable=51, mythos=51),
    )
