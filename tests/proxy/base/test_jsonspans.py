import json
import random

from proxy.base import jsonspans


def test_values_are_counted_outside_strings_wherever_a_chunk_ends(monkeypatch):
    chance = random.Random(3)
    for _ in range(300):
        texts = ["".join(chance.choices('\\",[{aé€', k=chance.randrange(9))) for _ in range(chance.randrange(2, 9))]
        document = json.dumps(texts, ensure_ascii=False)
        monkeypatch.setattr(jsonspans, "_CHUNK_CHARS", chance.randrange(1, 9))
        for limit in (len(texts) - 1, len(texts)):
            monkeypatch.setattr(jsonspans, "MAX_VALUES", limit)
            assert jsonspans.loads(document) == (texts if limit == len(texts) else None)
