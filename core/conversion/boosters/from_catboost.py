"""Read the trees of a CatBoost model from its JSON."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demur.core.arrays import Floats
from demur.core.conversion.boosters.trees import Booster, Leaf, Link, Split, Tree
from demur.core.errors import OptionError

# By loss function. Any other has the identity.
_LINKS: dict[str, Link] = {
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "Focal": "logistic",
    "MultiClass": "softmax",
    "Poisson": "exp",
    "Tweedie": "exp",
}


def read_catboost(estimator: Any, X: Any) -> Booster:
    """Return the trees of a CatBoost estimator. It may read only numbers, so `X` is not needed."""
    if estimator.get_cat_feature_indices() or estimator.get_text_feature_indices():
        raise OptionError(
            "ONNX cannot express CatBoost's own categories and text, which it finds by a hash of "
            "their spelling. Encode those columns in a pipeline, with OneHotEncoder or "
            "OrdinalEncoder, and fit without cat_features."
        )
    with tempfile.TemporaryDirectory() as folder:  # CatBoost writes its JSON only to a file
        path = Path(folder, "model.json")
        estimator.save_model(str(path), format="json")
        model = json.loads(path.read_bytes())
    scale, bias = model["scale_and_bias"]
    reader = _TreeReader(model["features_info"]["float_features"], scale)
    trees = [reader.nested_tree(root) for root in model.get("trees", ())]
    for tree in model.get("oblivious_trees", ()):
        trees.append(reader.oblivious_tree(tree["splits"] or [], np.array(tree["leaf_values"])))
    loss_name = estimator.get_all_params()["loss_function"].partition(":")[0]
    link = _LINKS.get(loss_name, "identity")
    return Booster(
        trees, np.array(bias, np.float64, ndmin=1), link, loss_name, rounds_to_float32=True
    )


@dataclass(frozen=True)
class _TreeReader:
    """Reads the two forms that trees have in CatBoost's JSON."""

    features: list[dict[str, Any]]  # the JSON's description of each numeric column
    scale: float  # multiplies every leaf

    def nested_tree(self, node: dict[str, Any]) -> Tree:
        """Return the tree under a node that holds its two children, or else a leaf's values."""
        if "value" in node:
            return self._leaf(node["value"])
        left = self.nested_tree(node["left"])
        right = self.nested_tree(node["right"])
        return self._split(node["split"], left, right)

    def oblivious_tree(self, tests: list[dict[str, Any]], leaf_values: Floats) -> Tree:
        """Return a tree that has one test for each level, given all its leaves' values in a row.

        The last test gives the highest bit of a leaf's number, so it parts the values in halves.
        """
        if not tests:
            return self._leaf(leaf_values)
        left_values, right_values = np.split(leaf_values, 2)
        left = self.oblivious_tree(tests[:-1], left_values)
        right = self.oblivious_tree(tests[:-1], right_values)
        return self._split(tests[-1], left, right)

    def _leaf(self, values: Any) -> Leaf:
        """Return the leaf that adds these values, one for each output, once they are scaled."""
        return dict(enumerate((self.scale * np.ravel(values)).tolist()))

    def _split(self, test: dict[str, Any], left: Tree, right: Tree) -> Split:
        """Return the split that chooses between two subtrees by a test from the JSON."""
        feature = self.features[test["float_feature_index"]]
        cut = float(np.float32(test["border"]))
        missing_goes_left = feature["nan_value_treatment"] != "AsTrue"
        return Split(feature["flat_feature_index"], cut, missing_goes_left, left, right)
