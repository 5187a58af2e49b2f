"""Other people's text, made safe to print."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Terminal escapes and direction overrides, spelt out instead of obeyed. Line breaks and tabs stay."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: object) -> str:
    """`harmless` text without line breaks, for a table's cell or a line of a report."""
    return harmless(str(text)).replace("\n", "\\n").replace("\t", " ")
