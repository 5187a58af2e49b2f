"""A real llama.cpp server, with the model in LIMPET_TEST_GGUF or else a tiny one of random weights."""

import os
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest

from tests.support.launchers import eventually, free_port

CONTEXT_TOKENS, WIDTH, HEADS = 32_768, 32, 2


def write_tiny_model(path):
    """One layer, and one token for each byte. Its answers are noise, and its prefix cache is as real as any."""
    import gguf
    import numpy

    letters = [chr(code) for code in range(ord("a"), ord("z") + 1)]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *letters]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    model, random = gguf.GGUFWriter(path, "llama"), numpy.random.default_rng(0)
    model.add_context_length(CONTEXT_TOKENS)
    model.add_embedding_length(WIDTH)
    model.add_feed_forward_length(WIDTH)
    model.add_block_count(1)
    model.add_head_count(HEADS)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(tokens)
    model.add_token_types(kinds + [gguf.TokenType.NORMAL] * (len(tokens) - len(kinds)))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", numpy.ones(WIDTH, "float32"))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.0.{name}.weight", random.standard_normal((WIDTH, WIDTH), "float32"))
    for name in ("token_embd", "output"):
        weights = random.standard_normal((len(tokens), WIDTH), "float32")
        weights[: -len(letters)] *= name != "output"  # It writes only letters, since stray bytes would not be text.
        model.add_tensor(f"{name}.weight", weights)
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()
    return path


@contextmanager
def llama_server(folder):
    """Yields its URL."""
    program = shutil.which("llama-server") or pytest.fail("there is no llama-server on PATH")
    model, port = os.environ.get("LIMPET_TEST_GGUF") or write_tiny_model(folder / "tiny.gguf"), free_port()
    options = ("--offline", "--parallel", "1", "--threads", "1", "--ctx-size", CONTEXT_TOKENS, "--port", port)
    with (folder / "llama.log").open("wb") as log:
        server = subprocess.Popen([program, "--model", model, *map(str, options)], stdout=log, stderr=log)

    def is_ready():
        assert server.poll() is None, (folder / "llama.log").read_text(errors="replace")
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close() is None
        except OSError:
            return False

    try:
        eventually(is_ready)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
