"""The model file: JSON that holds feature names and numbers, and no text from any conversation."""

import json
from math import exp
from pathlib import Path

from judge.local.features import FEATURES
from judge.local.forest import Forest, Tree

SHIPPED_MODEL = Path(__file__).with_name("model.json")
FORMAT = "limpet-local-judge/1"
MAX_BYTES = 8_000_000


class ModelError(ValueError):
    """A model file cannot be used. The message names the file and the remedy."""


def probability(log_odds: float) -> float:
    return 1 / (1 + exp(-max(-30.0, min(30.0, log_odds))))


def dump_model(trees: list[Tree]) -> str:
    """One tree to a line. Their sum is the log odds that one new name or line is needed."""
    rows = ",\n".join(json.dumps(tree, separators=(",", ":")) for tree in trees)
    return f'{{"format": "{FORMAT}",\n"features": {json.dumps(FEATURES)},\n"trees": [\n{rows}\n]}}\n'


def is_model_file(path: Path) -> bool:
    """Whether `dump_model` wrote it, in any release."""
    try:
        with path.open("rb") as file:
            return FORMAT.partition("/")[0].encode() in file.read(50)
    except OSError:
        return False


def load_model(path: Path) -> Forest:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is too large")
        model = json.loads(data)
        if not isinstance(model, dict) or model.get("format") != FORMAT or not isinstance(model.get("trees"), list):
            raise ValueError(f"it is not in the format {FORMAT}")
        if model.get("features") != list(FEATURES):
            raise ValueError("it was trained by a release with other features")
        if not model["trees"]:
            raise ValueError("it holds no trees")
        return Forest(model["trees"], len(FEATURES))
    except (OSError, ValueError, RecursionError, OverflowError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        remedy = "Make one with `limpet bench train`, or unset local_model."
        raise ModelError(f"cannot use {path} as the local judge's model: {cause}. {remedy}") from error
