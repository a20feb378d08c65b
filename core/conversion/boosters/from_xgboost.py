"""Read the trees of an XGBoost model from its JSON."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from demur.core.arrays import Floats
from demur.core.conversion.boosters.trees import Booster, Link, Split, Tree, frame_categories
from demur.core.errors import OptionError

# By objective. Any other has the identity.
_LINKS: dict[str, Link] = {
    "binary:logistic": "logistic",
    "reg:logistic": "logistic",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "survival:cox": "exp",
    "survival:aft": "exp",
}


def read_xgboost(estimator: Any, X: Any) -> Booster:
    """Return the trees with which an XGBoost estimator predicts on rows like `X`."""
    booster = estimator.get_booster()
    best_iteration = getattr(booster, "best_iteration", None)
    if best_iteration is not None:  # it stopped early, and predicts without the later trees
        booster = booster[: best_iteration + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    gradient_booster = learner["gradient_booster"]
    model = gradient_booster.get("gbtree", gradient_booster)["model"]  # DART nests it once more
    if "trees" not in model or int(model["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        raise OptionError("demur converts XGBoost's trees with one value in a leaf, and no other.")

    dart_weights = gradient_booster.get("weight_drop") or model.get("weight_drop")
    weights = dart_weights or [1] * len(model["trees"])
    trees = [
        _read_tree(tree, output, weight)
        for tree, output, weight in zip(model["trees"], model["tree_info"], weights, strict=False)
    ]
    objective = learner["objective"]["name"]
    link = _LINKS.get(objective, "identity")
    missing_values: tuple[float, ...] = ()
    if estimator.missing is not None and not np.isnan(estimator.missing):
        missing_values = (float(estimator.missing),)
    return Booster(
        trees,
        _base_margins(learner["learner_model_param"], link),
        link,
        objective,
        rounds_to_float32=True,
        missing_values=missing_values,
        categories=frame_categories(X) | _stored_categories(model),
        defines_unknown=False,  # it fails on one, or takes it for the next in the alphabet
    )


def _base_margins(parameters: dict[str, str], link: Link) -> Floats:
    """Return the margin from which each output starts, given the model's JSON parameters.

    XGBoost stores it as a prediction, so a logistic or exponential link has to be undone.
    """
    base = np.array(json.loads(parameters["base_score"]), np.float64)
    if link == "logistic":
        base = np.log(base / (1 - base))
    elif link == "exp":
        base = np.log(base)
    outputs = max(int(parameters["num_class"]), 1)
    return np.broadcast_to(base, outputs)


def _stored_categories(model: dict[str, Any]) -> dict[int, list[Any]]:
    """Return the categories that a model's JSON lists, by column, in the order of their codes.

    A column with names that are not ASCII is left out, since XGBoost cuts those short.
    """
    categories = {}
    for column, encoding in enumerate(model.get("cats", {}).get("enc", ())):
        values = encoding["values"]
        if "offsets" in encoding:  # the values are the bytes of all the names, run together
            if not all(0 <= byte < 128 for byte in values):
                continue
            text = bytes(values).decode()
            values = [text[start:end] for start, end in pairwise(encoding["offsets"])]
        if values:
            categories[column] = values
    return categories


def _read_tree(tree: dict[str, Any], output: int, weight: float) -> Tree:
    """Return one tree of the JSON, whose leaves add to this output, each times `weight`.

    The JSON has one list for each property, with an entry for each node.
    """
    spans = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    codes_by_node = {
        node: frozenset(tree["categories"][start : start + size]) for node, start, size in spans
    }

    def read_node(node: int) -> Tree:
        """Return the subtree whose root is the node with this number."""
        value = tree["split_conditions"][node]  # a split's cut, or a leaf's value
        if tree["left_children"][node] < 0:
            return {output: value * weight}
        feature = tree["split_indices"][node]
        missing_goes_left = bool(tree["default_left"][node])
        left = read_node(tree["left_children"][node])
        right = read_node(tree["right_children"][node])
        if node in codes_by_node:  # XGBoost sends these categories right, so the sides are swapped
            return Split(
                feature=feature,
                test=codes_by_node[node],
                missing_goes_left=not missing_goes_left,
                left=right,
                right=left,
            )
        # XGBoost tests "less than the cut", which is "at most the float32 just below it".
        cut = float(np.nextafter(np.float32(value), np.float32(-np.inf)))
        return Split(
            feature=feature, test=cut, missing_goes_left=missing_goes_left, left=left, right=right
        )

    return read_node(0)
