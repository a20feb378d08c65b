"""Read the trees of a LightGBM model from its JSON."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from demur.core.conversion.boosters.trees import Booster, Link, Split, Tree, frame_categories
from demur.core.errors import OptionError

# By objective. Any other has the identity.
_LINKS: dict[str, Link] = {
    "binary": "logistic",
    "cross_entropy": "logistic",
    "cross_entropy_lambda": "softplus",
    "multiclass": "softmax",
    "poisson": "exp",
    "gamma": "exp",
    "tweedie": "exp",
}


def read_lightgbm(estimator: Any, X: Any) -> Booster:
    """Return the trees with which a LightGBM estimator predicts on rows like `X`."""
    model = estimator.booster_.dump_model()
    roots = [tree["tree_structure"] for tree in model["tree_info"]]
    outputs = model["num_tree_per_iteration"]  # the trees take turns among the outputs
    scale = _leaf_scale(model)
    trees = [_read_tree(root, number % outputs, scale) for number, root in enumerate(roots)]

    splits = [split for root in roots for split in _splits_in(root)]
    zero_is_missing = any(
        split["missing_type"] == "Zero" for split in splits if not _tests_categories(split)
    )
    if zero_is_missing and any(_tests_categories(split) for split in splits):
        raise OptionError("demur does not convert LightGBM's zero_as_missing with categories.")
    # LightGBM lists the categories of each categorical column, but not where those columns stand.
    categories = dict(zip(frame_categories(X), model["pandas_categorical"] or (), strict=False))
    return Booster(
        trees,
        np.zeros(outputs),
        _link_of(model),
        objective_of(model),
        rounds_to_float32=False,
        missing_values=(0.0,) if zero_is_missing else (),
        categories=categories,
    )


def objective_of(model: dict[str, Any]) -> str:
    """Return the name of the objective in a model's JSON, where it reads like "binary sigmoid:1".

    It is "custom" for a function of the user's own.
    """
    return str(model.get("objective") or "custom").split()[0]


def _link_of(model: dict[str, Any]) -> Link:
    """Return the link of a model's JSON."""
    if "sqrt" in model.get("objective", "").split():  # with reg_sqrt it learned the outcome's root
        return "signed_square"
    return _LINKS.get(objective_of(model), "identity")


def _leaf_scale(model: dict[str, Any]) -> float:
    """Return the factor by which the leaves of a model's JSON count towards its margins.

    It is the slope of the objective's sigmoid. A random forest also divides by its iterations.
    """
    scale = 1.0
    for setting in model.get("objective", "").split():
        if setting.startswith("sigmoid:"):
            scale = float(setting.removeprefix("sigmoid:"))
    if model["average_output"]:
        scale *= model["num_tree_per_iteration"] / len(model["tree_info"])
    return scale


def _read_tree(node: dict[str, Any], output: int, scale: float) -> Tree:
    """Return the tree under a node of the JSON. Its leaves add to this output, times `scale`."""
    if node.get("leaf_coeff"):
        raise OptionError("demur does not convert LightGBM's linear trees.")
    if "leaf_value" in node:
        return {output: node["leaf_value"] * scale}
    feature = node["split_feature"]
    left = _read_tree(node["left_child"], output, scale)
    right = _read_tree(node["right_child"], output, scale)
    if _tests_categories(node):
        codes = frozenset(int(code) for code in str(node["threshold"]).split("||"))
        return Split(feature, codes, missing_goes_left=False, left=left, right=right)
    cut = float(node["threshold"])
    # Where training met no missing value, LightGBM reads one as zero.
    missing_goes_left = cut >= 0 if node["missing_type"] == "None" else node["default_left"]
    return Split(feature, cut, missing_goes_left, left, right)


def _splits_in(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield every node that is not a leaf, from this node of the JSON down."""
    if "leaf_value" not in node:
        yield node
        yield from _splits_in(node["left_child"])
        yield from _splits_in(node["right_child"])


def _tests_categories(split: dict[str, Any]) -> bool:
    """Say whether a split of the JSON tests for a set of categories, and not against a cut."""
    return bool(split["decision_type"] == "==")
