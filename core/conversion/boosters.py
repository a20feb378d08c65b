"""The trees of XGBoost, LightGBM and CatBoost in one form, read from their own JSON."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.errors import OptionError

Link = Literal["identity", "logistic", "softmax", "exp"]
Leaf = dict[int, float]  # what it adds to each output


class Split(NamedTuple):
    """A row goes left if its cell is at most `test`, or among those codes of categories."""

    feature: int
    test: float | frozenset[int]
    gap_goes_left: bool
    left: "Split | Leaf"
    right: "Split | Leaf"


@dataclass(frozen=True)
class Booster:
    trees: list[Split | Leaf]
    base: Floats  # for each output
    link: Link
    single: bool  # whether cells are rounded to float32 first
    gaps: tuple[float, ...] = ()  # values that count as missing
    # By column, a frame's categories in the order of their codes.
    categories: dict[int, list[Any]] = field(default_factory=dict)


_LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic", "binary", "cross_entropy"), "logistic"),
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax", "multiclass", "MultiClass"), "softmax"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"), "exp"),
    **dict.fromkeys(("poisson", "gamma", "tweedie", "Poisson", "Tweedie"), "exp"),
}


def library_of(model: Any) -> str | None:
    kinds = type(model).__mro__
    libraries = (getattr(kind, "library", kind.__module__.partition(".")[0]) for kind in kinds)
    return next((name for name in libraries if name in _READERS), None)


def read_booster(model: Any, X: Any = None) -> Booster:
    """`X` is the frame that the model takes, if it takes the user's own."""
    return _READERS[str(library_of(model))](model, X)


def link_of(objective: str) -> Link:
    return _LINKS.get(objective, "identity")


def _frame_categories(X: Any) -> dict[int, list[Any]]:
    kinds = enumerate(getattr(X, "dtypes", ()))
    return {j: list(kind.categories) for j, kind in kinds if hasattr(kind, "ordered")}


def _xgboost(model: Any, X: Any) -> Booster:
    booster = model.get_booster()
    if (best := getattr(booster, "best_iteration", None)) is not None:
        booster = booster[: best + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    grown = learner["gradient_booster"]
    content = grown.get("gbtree", grown)["model"]
    if "trees" not in content or int(content["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        raise OptionError("demur converts XGBoost's trees with one value in a leaf, and no other.")
    weights = grown.get("weight_drop") or content.get("weight_drop") or [1] * len(content["trees"])
    trees = list(map(_xgboost_tree, content["trees"], content["tree_info"], weights))
    described, link = learner["learner_model_param"], link_of(learner["objective"]["name"])
    base = np.array(json.loads(described["base_score"]), np.float64)
    if link in ("logistic", "exp"):  # it is stored as a prediction
        base = np.log(base / (1 - base) if link == "logistic" else base)
    stored = enumerate(content.get("cats", {}).get("enc", ()))
    categories = {j: names for j, one in stored if (names := _xgboost_categories(one))}
    gaps = () if model.missing is None or np.isnan(model.missing) else (float(model.missing),)
    base = np.broadcast_to(base, max(int(described["num_class"]), 1))
    return Booster(trees, base, link, True, gaps, _frame_categories(X) | categories)


def _xgboost_categories(stored: dict[str, list[int]]) -> list[Any]:
    """Empty where only the frame can tell: XGBoost cuts names short that are not ASCII."""
    if "offsets" not in stored:
        return stored["values"]
    if not all(0 <= byte < 128 for byte in stored["values"]):
        return []
    text, ends = bytes(stored["values"]).decode(), stored["offsets"]
    return [text[start:end] for start, end in pairwise(ends)]


def _xgboost_tree(tree: dict[str, Any], output: int, weight: float) -> Split | Leaf:
    spans = zip(*(tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True)
    sets = {at: frozenset(tree["categories"][start : start + size]) for at, start, size in spans}

    def node(at: int) -> Split | Leaf:
        value, feature = tree["split_conditions"][at], tree["split_indices"][at]
        if tree["left_children"][at] < 0:
            return {output: value * weight}
        left, right = node(tree["left_children"][at]), node(tree["right_children"][at])
        if at in sets:  # whose members go right
            return Split(feature, sets[at], not tree["default_left"][at], right, left)
        below = float(np.nextafter(np.float32(value), np.float32(-np.inf)))  # its test is "less"
        return Split(feature, below, bool(tree["default_left"][at]), left, right)

    return node(0)


def _lightgbm(model: Any, X: Any) -> Booster:
    content = model.booster_.dump_model()
    objective, *settings = content.get("objective", "custom").split()
    outputs, grown = content["num_tree_per_iteration"], content["tree_info"]
    scale = next((float(s.partition(":")[2]) for s in settings if s.startswith("sigmoid:")), 1.0)
    scale *= outputs / len(grown) if content["average_output"] else 1
    gaps = set[float]()

    def node(one: dict[str, Any], output: int) -> Split | Leaf:
        if one.get("leaf_coeff"):
            raise OptionError("demur does not convert LightGBM's linear trees.")
        if "leaf_value" in one:
            return {output: one["leaf_value"] * scale}
        feature, test = one["split_feature"], one["threshold"]
        left, right = node(one["left_child"], output), node(one["right_child"], output)
        if one["decision_type"] == "==":
            return Split(feature, frozenset(map(int, str(test).split("||"))), False, left, right)
        if one["missing_type"] == "Zero":
            gaps.add(0.0)
        as_zero = one["missing_type"] == "None"  # training saw no gap here
        return Split(
            feature, float(test), test >= 0 if as_zero else one["default_left"], left, right
        )

    trees = [node(tree["tree_structure"], b % outputs) for b, tree in enumerate(grown)]
    if gaps and any(map(_has_sets, trees)):
        raise OptionError("demur does not convert LightGBM's zero_as_missing with categories.")
    categories = dict(zip(_frame_categories(X), content["pandas_categorical"] or (), strict=False))
    return Booster(trees, np.zeros(outputs), link_of(objective), False, tuple(gaps), categories)


def _has_sets(node: Split | Leaf) -> bool:
    if not isinstance(node, Split):
        return False
    return isinstance(node.test, frozenset) or _has_sets(node.left) or _has_sets(node.right)


def _catboost(model: Any, _: Any) -> Booster:
    if model.get_cat_feature_indices() or model.get_text_feature_indices():
        raise OptionError(
            "ONNX cannot express CatBoost's own categories and text, which it finds by a hash of "
            "their spelling. Encode those columns in a pipeline, with OneHotEncoder or "
            "OrdinalEncoder, and fit without cat_features."
        )
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        content = json.loads(path.read_bytes())
    features, (scale, bias) = content["features_info"]["float_features"], content["scale_and_bias"]

    def leaf(values: Any) -> Leaf:
        return dict(enumerate((scale * np.ravel(values)).tolist()))

    def split(test: dict[str, Any], left: Split | Leaf, right: Split | Leaf) -> Split:
        feature, border = features[test["float_feature_index"]], float(np.float32(test["border"]))
        gap_goes_left = feature["nan_value_treatment"] != "AsTrue"
        return Split(feature["flat_feature_index"], border, gap_goes_left, left, right)

    def oblivious(tests: list[Any], values: Floats) -> Split | Leaf:
        """The last test gives the highest bit of a leaf's number."""
        if not tests:
            return leaf(values)
        return split(tests[-1], *(oblivious(tests[:-1], half) for half in np.split(values, 2)))

    def node(one: dict[str, Any]) -> Split | Leaf:
        if "value" in one:
            return leaf(one["value"])
        return split(one["split"], node(one["left"]), node(one["right"]))

    trees = [node(tree) for tree in content.get("trees", ())]
    for tree in content.get("oblivious_trees", ()):
        trees.append(oblivious(tree["splits"] or [], np.array(tree["leaf_values"])))
    objective = model.get_all_params()["loss_function"].partition(":")[0]
    return Booster(trees, np.array(bias, np.float64, ndmin=1), link_of(objective), True)


_READERS: dict[str, Callable[[Any, Any], Booster]] = {
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
}
