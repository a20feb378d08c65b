"""Conversions that skl2onnx lacks: a vote from each tree, missing values in trees, a bag's columns.

`Pick` and `Trees` are steps of a pipeline that is only ever exported, so they have no `transform`.
skl2onnx finds their converters by their class.
"""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, guess_numpy_type
from sklearn.base import BaseEstimator, TransformerMixin

from demur.core.arrays import Array, Floats, Ints
from demur.core.conversion.nodes import ML_DOMAIN, Nodes

_LARGEST_CUT = 3e38  # still fits a float32; a split on missing values alone has an infinite cut


class Pick(TransformerMixin, BaseEstimator):
    """A step that keeps the columns on which one member of a bag was trained."""

    def __init__(self, columns: Ints) -> None:
        """Keep the columns at these positions, in this order."""
        self.columns = columns


class Trees(TransformerMixin, BaseEstimator):
    """A step that gives the votes of fitted scikit-learn trees, as [rows, members, outputs]."""

    def __init__(self, trees: list[Any], columns: list[Ints] | None, pooled: bool) -> None:
        """Make each tree a member, or if `pooled`, make their mean the only member.

        `columns` has the positions of the columns that each tree reads, or is None if all read all.
        """
        self.trees = trees
        self.columns = columns
        self.pooled = pooled

    @property
    def members(self) -> int:
        """The number of votes that a row gets."""
        return 1 if self.pooled else len(self.trees)

    @property
    def outputs(self) -> int:
        """The number of values in a vote: one for each class, or one for regression."""
        return int(self.trees[0].tree_.value.shape[2])


def _declare_pick_output(operator: Any) -> None:
    """Tell skl2onnx that a `Pick` gives [rows, picked columns], in the type of its input."""
    tensor_type = type(operator.inputs[0].type)
    operator.outputs[0].type = tensor_type([None, len(operator.raw_operator.columns)])


def _convert_pick(scope: Any, operator: Any, container: Any) -> None:
    """Add the node that takes the columns of a `Pick` from its input."""
    pick: Pick = operator.raw_operator
    nodes = Nodes(scope, container)
    nodes.columns(operator.inputs[0].full_name, pick.columns, operator.outputs[0].full_name)


def _declare_trees_output(operator: Any) -> None:
    """Tell skl2onnx that a `Trees` step gives float32 [rows, members, outputs]."""
    forest: Trees = operator.raw_operator
    operator.outputs[0].type = FloatTensorType([None, forest.members, forest.outputs])


def _convert_trees(scope: Any, operator: Any, container: Any) -> None:
    """Add the nodes of a `Trees` step."""
    forest: Trees = operator.raw_operator
    nodes = Nodes(scope, container)
    votes = _add_votes(nodes, forest, operator.inputs[0].full_name)
    shape = nodes.constant([-1, forest.members, forest.outputs], np.int64)
    nodes.add("Reshape", votes, shape, output=operator.outputs[0].full_name)


def convert_nested_forest(scope: Any, operator: Any, container: Any) -> None:
    """Add the nodes of a forest in a stack or a calibration, where skl2onnx's own ignore gaps.

    A regressor has one output, its values. A classifier has its labels and its probabilities.
    """
    nodes = Nodes(scope, container)
    forest = Trees(operator.raw_operator.estimators_, None, pooled=True)
    scores = _add_votes(nodes, forest, operator.inputs[0].full_name)
    if len(operator.outputs) > 1:
        nodes.add("ArgMax", scores, output=operator.outputs[0].full_name, axis=1, keepdims=0)
    nodes.cast(scores, guess_numpy_type(operator.outputs[-1].type), operator.outputs[-1].full_name)


def _add_votes(nodes: Nodes, forest: Trees, cells: str) -> str:
    """Add one node that runs all the trees, and return the name of its [rows, members * outputs].

    ONNX sums its trees for each of its targets. To keep the members apart, every pair of a member
    and an output is one target.
    """
    by_tree = [_tree_attributes(forest, number) for number in range(len(forest.trees))]
    attributes = {
        name: np.concatenate([tree[name] for tree in by_tree]).tolist() for name in by_tree[0]
    }
    return nodes.add(
        "TreeEnsembleRegressor",
        nodes.cast(cells, np.float32),
        op_domain=ML_DOMAIN,
        op_version=1,
        n_targets=forest.members * forest.outputs,
        **attributes,
    )


def _tree_attributes(forest: Trees, number: int) -> dict[str, Array]:
    """Return the tree with this number as attributes of ONNX's TreeEnsembleRegressor.

    The arrays called `nodes_*` have an entry for each node. Those called `target_*` have one for
    each value that a leaf adds to a target.
    """
    tree = forest.trees[number].tree_
    is_leaf = tree.children_left < 0
    features = tree.feature.clip(0)  # a leaf has negative numbers for its feature and children
    if forest.columns is not None:
        features = forest.columns[number][features]

    values = tree.value[:, 0]  # [nodes, outputs]
    if forest.pooled:
        values = values / len(forest.trees)
        first_target = 0
    else:
        first_target = number * forest.outputs
    # Zeros are left out, except for the first output, so that every leaf has an entry.
    is_listed = (values != 0) | (np.arange(forest.outputs) == 0)
    leaves, outputs = np.nonzero(is_leaf[:, None] & is_listed)
    return {
        "nodes_treeids": np.full(len(is_leaf), number),
        "nodes_nodeids": np.arange(len(is_leaf)),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": features,
        "nodes_values": _round_down_to_float32(tree.threshold),
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "nodes_missing_value_tracks_true": np.where(is_leaf, 0, tree.missing_go_to_left),
        "target_treeids": np.full(len(leaves), number),
        "target_nodeids": leaves,
        "target_ids": first_target + outputs,
        "target_weights": values[leaves, outputs],
    }


def _round_down_to_float32(cuts: Floats) -> Floats:
    """Return the largest float32 that is at most each cut.

    scikit-learn compares float32 cells with float64 cuts, and ONNX has float32 for both. Rounding
    down keeps every cell on its side of the cut.
    """
    exact = cuts.clip(-_LARGEST_CUT, _LARGEST_CUT)
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)


update_registered_converter(Pick, "DemurPick", _declare_pick_output, _convert_pick)
update_registered_converter(Trees, "DemurTrees", _declare_trees_output, _convert_trees)
