"""Turns a fuzzer's bytes into text that is dense in what the parsers look for."""

from collections.abc import Sequence

JSON_PIECES = (
    *("{", "}", "[", "]", ",", ":", " ", "\n", '"', "\\", "\\u", "d83c", "\\ud83c", "\\udf00", "1.0", "-", "1e999"),
    *("null", "true", "9" * 50, '"x"', "{}", "[]", "\xc3\xa9", "\xff", '"messages":', '"input":', '"content":'),
    *('"role":"user",', '"role":"assistant",', '"role":"tool",', '"type":"tool_result",', '"type":"tool_use",'),
    *('"type":"text",', '"text":', '"type":"function_call_output",', '"type":"function_call",', '"output":'),
    *('"type":"shell_call_output",', '"arguments":', '"tools":', '"system":', '"thread":', '"previous_response_id":'),
    *('"tool_calls":', '"cache_control":', '"type":"thinking",', '"type":"reasoning",', '"a":1}', '"a":1},{'),
)
STREAM_PIECES = (
    *("\n", "\r", "\r\n", "\n\n", "data:", "data: ", "event: ping", ": comment", " ", "[DONE]", "{", "}", "\xc3\xa9"),
    *('data: {"type":"message_start","message":{"content":[]}}\n\n', 'data: {"type":"message_stop"}\n\n'),
    *('data: {"type":"content_block_start","content_block":{}}\n\n', 'data: {"type":"error"}\n\n'),
    *('data: {"type":"content_block_delta","index":0,"delta":{"partial_json":"{"}}\n\n', '"usage":{"input_tokens":'),
    *('data: {"type":"response.completed","response":', 'data: {"choices":[{"finish_reason":', "1}", "1}]}", "}\n\n"),
)
OUTPUT_PIECES = (
    *("\n", "\n", "\n", "\n\n", "\r\n", "\r", "\t", "    ", " ", '"', "\\", "\\n", "/", "\xe9", "\U0001f600", "\ud83c"),
    *("\0", "\u2028", "\x85", "<system-reminder>", "</system-reminder>", "Exit code 1\n", "Output:\n", "</content>"),
    *("def f():\n", "diff --git a/x.lock b/x.lock\n", "@@ -1 +1 @@\n", "a.py:12:", "1\t", "2\t", "3\t", "error: x\n"),
    *("test_a.py::test_b PASSED\n" * 12, "50%|\r" * 40, "…12 tokens truncated…", '{"output":"', '"}'),
    *(
        "one line of a file, and a fairly long one at that\n" * 9,
        "".join(f"{n}\t{'word ' * n}\n" for n in range(4, 20)),
    ),
    "".join(f"    value = step_{n}(value, 'some more text to make it worth a marker')\n" for n in range(14)),
    "".join(f"\ndef f{n}():\n" + "    value = step(value, 'some more text for a marker')\n" * 14 for n in range(6)),
    "".join(f"\nsrc/shop/orders.py:{n}:total" for n in range(14)),
    "".join(f"\nvendor/money/round.go:{n}:total" for n in range(14)),
    "\nsrc/app.js:1:total" + "a;" * 2_500 + "\n",
)
RECALL_PIECES = (
    *("limpet:recall", "limpet:recall abcd ", "\nlimpet:recall abcd 2-5\n", "\nlimpet:recall abcd\n", " abcd", " zzzz"),
    *(" ", "\n", "\r\n", "\t", "-", "–", ":", "1", "3", "99", "0", "9" * 30, "٣", '"', "\\", "\\n", "echo ", "'"),
)


def text_of(data: bytes, pieces: Sequence[str]) -> str:
    """Most byte values stand for a piece, and printable ASCII for itself."""
    return "".join(chr(byte) if 32 <= byte < 127 else pieces[byte % len(pieces)] for byte in data)


def split_choices(data: bytes, count: int) -> tuple[bytes, bytes]:
    """`count` bytes to make choices with, and the rest."""
    return data[:count].ljust(count, b"\0"), data[count:]
