import hashlib

import pytest
import tiktoken

from bench.runs import tokens


@pytest.fixture
def cached_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    return tmp_path / hashlib.sha1(tokens.VOCABULARY_URL.encode()).hexdigest()


@pytest.mark.parametrize("content", [None, b"damaged"])
def test_without_a_sound_vocabulary_it_estimates_and_says_so(cached_file, content):
    if content:
        cached_file.write_bytes(content)
    counter = tokens.token_counter()
    assert (counter.count("x" * 340), counter.count("")) == (100, 0)
    assert counter.name.startswith("estimate")


def test_a_cached_vocabulary_is_used(cached_file, monkeypatch):
    cached_file.write_bytes(b"vocabulary")
    monkeypatch.setattr(tokens, "VOCABULARY_SHA256", hashlib.sha256(b"vocabulary").hexdigest())
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"ab": 256}
    tiny = tiktoken.Encoding("tiny", pat_str=r"\S+|\s", mergeable_ranks=ranks, special_tokens={"<e>": 257})
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: tiny)
    counter = tokens.token_counter()
    assert (counter.name, counter.count("abab <e>")) == ("tiktoken o200k_base", 6)
