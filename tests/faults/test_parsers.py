"""The fuzz targets' properties, on seeded input."""

import random

import pytest

from fuzz.properties import TARGETS

RUNS = 400
PIECES = bytes([*range(32), *range(127, 256)])


@pytest.mark.parametrize("name", TARGETS)
def test_a_property_holds(name):
    rng, longest = random.Random(name), 6 if name == "reading" else 60
    inputs = [bytes(rng.choices(PIECES + b"ab 1", k=rng.randint(1, longest))) for _ in range(RUNS)]
    assert sum(map(TARGETS[name], inputs)) >= RUNS // 20, "too few inputs got to the main check"
