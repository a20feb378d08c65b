"""Read the trees of a LightGBM model from its JSON."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from demur.core.arrays import Floats, Ints
from demur.core.conversion.boosters.trees import Booster, Link, Split, Tree, frame_categories
from demur.core.errors import OptionError

# By objective. Any other has the identity.
_LINKS: dict[str, Link] = {
    "binary": "logistic",
    "cross_entropy": "logistic",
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
        rounds_to_float32=False,
        missing_values=(0.0,) if zero_is_missing else (),
        categories=categories,
    )


def _link_of(model: dict[str, Any]) -> Link:
    """Return the link of a model's JSON, whose objective reads like "binary sigmoid:1"."""
    objective_name = model.get("objective", "custom").split()[0]
    return _LINKS.get(objective_name, "identity")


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


def lightgbm_estimator(booster: Any) -> Any:
    """Return a `lightgbm.Booster` as a fitted classifier or regressor, by its objective."""
    if _link_of(booster.dump_model(num_iteration=1)) in ("logistic", "softmax"):
        return _LightClassifier(booster)
    return _LightRegressor(booster)


class _LightEstimator(BaseEstimator):
    """A `lightgbm.Booster` with as much of an estimator's interface as conversion needs."""

    library = "lightgbm"

    def __init__(self, booster: Any) -> None:
        """Keep the booster as a parameter, and also under the name that `LGBMModel` gives it."""
        self.booster = booster
        self.booster_ = booster

    def fit(self, *_: Any) -> None:
        """Refuse to train. The method exists because scikit-learn knows an estimator by it."""
        raise TypeError("The booster is trained already.")


class _LightRegressor(RegressorMixin, _LightEstimator):
    """A `lightgbm.Booster` that predicts a number."""

    def predict(self, X: Any) -> Floats:
        """Return the booster's value for each row."""
        return np.asarray(self.booster.predict(X))


class _LightClassifier(ClassifierMixin, _LightEstimator):
    """A `lightgbm.Booster` that predicts a class."""

    @property
    def classes_(self) -> Ints:
        """The classes, which a booster numbers from 0. With one output, it has two classes."""
        return np.arange(max(self.booster.num_model_per_iteration(), 2))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities as [rows, classes]."""
        probabilities = np.asarray(self.booster.predict(X))
        if probabilities.ndim == 1:  # of two classes, the booster gives only the second
            return np.column_stack([1 - probabilities, probabilities])
        return probabilities
