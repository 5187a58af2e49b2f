"""JSON bodies, read so that nothing is lost: not a duplicate key, a number's spelling, nor the order of members."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Path = tuple[str | int, ...]

_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+")', re.DOTALL)


@dataclass(frozen=True, slots=True)
class Number:
    literal: str


def _members(pairs: list[tuple[str, Any]]) -> Json:
    """Of duplicate keys the last counts. The others stay under names of their own, so that they are compared too."""
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    last = {key: place for place, (key, _) in enumerate(pairs)}
    return {key if last[key] == place else f"{key}\0{place}": value for place, (key, value) in enumerate(pairs)}


def parse(data: bytes) -> Json:
    """Raises `ValueError` for anything but a JSON object."""
    text = data.decode("utf-8", "surrogateescape")
    body = json.loads(text, object_pairs_hook=_members, parse_int=Number, parse_float=Number, parse_constant=Number)
    if not isinstance(body, dict):
        raise ValueError("it is not an object")
    return body


def get(value: Any, *path: str | int) -> Any:
    for step in path:
        if isinstance(value, list) and isinstance(step, int):
            value = value[step] if step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def dotted(path: Path) -> str:
    return ".".join(map(str, path)) or "the body"


def fingerprint(*values: object) -> str:
    """Blind to the order of members and to the spelling of numbers."""
    text = json.dumps(values, sort_keys=True, default=lambda number: _plain(float(number.literal)))
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def differences(one: Any, other: Any, path: Path = ()) -> Iterator[Path]:
    """The paths at which two values differ. Members that only changed places are a difference of their object."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key, child in one.items():
            yield from differences(child, other[key], (*path, key)) if key in other else [(*path, key)]
        yield from ((*path, key) for key in other if key not in one)
        if one.keys() == other.keys() and list(one) != list(other):
            yield path
    elif isinstance(one, list) and isinstance(other, list):
        for index, (child, counterpart) in enumerate(zip(one, other, strict=False)):
            yield from differences(child, counterpart, (*path, index))
        if len(one) != len(other):
            yield (*path, min(len(one), len(other)))
    elif one != other:
        yield path


def count_respelt(one: bytes, other: bytes) -> int:
    """How many strings, or stretches between strings, differ in their bytes. Both bodies have the same shape."""
    return sum(a != b for a, b in zip(_STRING.split(one), _STRING.split(other), strict=False))
