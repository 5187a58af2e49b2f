"""Fits the trees."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np

from bench.training.examples import Examples
from judge.local.features import FEATURES
from judge.local.forest import MAX_LEAVES, Tree

ROUNDS = 200
PARAMETERS = {
    "objective": "binary",
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.05,
    "min_data_in_leaf": 60,
    "lambda_l2": 20,
    "feature_fraction": 0.5,
    "use_missing": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 1,
    "verbose": -1,
}


def _export(node: dict[str, Any]) -> Tree:
    if "leaf_value" in node:
        return round(float(node["leaf_value"]), 5)
    return [node["split_feature"], node["threshold"], _export(node["left_child"]), _export(node["right_child"])]


def fit(examples: Sequence[Examples]) -> list[Tree]:
    rows = np.concatenate([np.asarray(one.values) for one in examples]).reshape(-1, len(FEATURES))
    labels = np.array([label for one in examples for label in one.labels], dtype=float)
    booster = lightgbm.train(PARAMETERS, lightgbm.Dataset(rows, labels), ROUNDS)
    return [_export(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
