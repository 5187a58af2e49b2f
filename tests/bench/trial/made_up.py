import random

from bench.trial.figures import Figures


def conversations(count, arm="baseline", *, factor=1.0, spread=0.5, among=("baseline", "sticky"), **fields):
    """Made-up figures with long tails, as real ones have."""
    chance = random.Random(f"{arm} {among} {count}")

    def one():
        turns = chance.randint(1, 8)
        size = turns * factor * chance.lognormvariate(0, spread)
        sized = {"cost_usd": size, "input_tokens": 1e6 * size, "requests": round(10 * size), "seconds": 60 * size}
        counts = {name: int(chance.expovariate(1)) for name in ("compactions", "recalls", "cache_misses")}
        named = {"id": f"{chance.getrandbits(64):x}", "arm": arm, "among": list(among), "human_turns": turns}
        return Figures(**named | sized | counts | {"peak_context": 5e4 * size} | fields)

    return [one() for _ in range(count)]
