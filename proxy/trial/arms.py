"""The arms that `limpet trial start` offers."""

from collections.abc import Sequence

from proxy.dialects import MESSAGES
from proxy.epochs.clearing import CLEAR_TOOL_USES
from proxy.errors import LimpetError
from proxy.store.trials import Arm

BASELINE = "baseline"
USUAL = (BASELINE, "sticky")

_CUTTING = {"keep_warm": False, "self_correct": True}

ARMS = (
    Arm(BASELINE, "Nothing is cut.", {"policy": "off", "keep_warm": False}),
    Arm(
        "sticky",
        "Limpet's default policy, with your level and judge. It corrects itself.",
        {"policy": "sticky"} | _CUTTING,
    ),
    Arm("dedupe", "Only repeats are cut. It corrects itself.", {"policy": "dedupe"} | _CUTTING),
    Arm(
        "epoch",
        "Sticky, and old results are cleared as your epoch settings say. It corrects itself.",
        {"policy": "epoch"} | _CUTTING,
    ),
    Arm(
        "keep_warm",
        "Nothing is cut, and the cache is refreshed through pauses. Claude models with an API key only.",
        {"policy": "off", "keep_warm": True},
        dialect=MESSAGES.name,
    ),
    Arm(
        "native",
        "Anthropic clears old results by its own defaults, with no recall. Claude models only.",
        {"policy": "off", "keep_warm": False},
        context_edit={"type": CLEAR_TOOL_USES},
        dialect=MESSAGES.name,
    ),
)


def arms_named(given: Sequence[str]) -> list[Arm]:
    """Each of `given` may list several, with commas."""
    known = {arm.name: arm for arm in ARMS}
    names = list(dict.fromkeys(word.strip() for value in given or USUAL for word in value.split(",")))
    if unknown := [name for name in names if name not in known]:
        raise LimpetError(f"--arm: there is no {unknown[0]!r}. Choose from {', '.join(known)}.")
    if len(names) < 2:
        raise LimpetError(f"a trial compares two arms or more, such as --arm {' --arm '.join(USUAL)}.")
    return [known[name] for name in names]
