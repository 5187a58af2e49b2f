"""The scripted answerer. It understands every wording, and knows nothing but its prompt.

So its accuracy is how often the evidence reached it: a ceiling for a real model, which decoys may also mislead.
"""

import re

from bench.evaluation.horizon import wording
from bench.simulator import Prompt, Reply

UNKNOWN = "UNKNOWN"
_CODE = r"([A-Z]{3}-\d{5})"
_SLOT = "\0"


def _find(form: str, slot: str, text: str) -> str | None:
    """What stands in the one slot of `form`, where `text` holds that sentence."""
    before, _, after = form.partition(_SLOT)
    found = max(before, after, key=len) in text and re.search(re.escape(before) + slot + re.escape(after), text)
    return found[1] if found else None


def reader(prompt: Prompt) -> Reply:
    context, _, asked = prompt.texts("user")[-1].rpartition("\n")
    for attribute in wording.ATTRIBUTES:
        for reworded in (False, True):
            if subject := _find(wording.question(attribute, _SLOT, reworded=reworded), "(.+)", asked):
                subject = _find(wording.alias_statement(_SLOT, subject), r"(\w+ \w+ \w+)", context) or subject
                codes = (_find(form, _CODE, context) for form in wording.statements(attribute, subject, _SLOT))
                return Reply(next(filter(None, codes), UNKNOWN), thinking=None)
    return Reply(UNKNOWN, thinking=None)
