"""Conversions that skl2onnx lacks: each tree's own vote, gaps in trees, and a bag's columns."""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator, TransformerMixin

from demur.core.arrays import Array, Ints
from demur.core.conversion.nodes import ML, Nodes


class Pick(TransformerMixin, BaseEstimator):
    """The columns that one member of a bag was trained on."""

    def __init__(self, columns: Ints) -> None:
        self.columns = columns


class Trees(TransformerMixin, BaseEstimator):
    """Gives [rows, trees, outputs]; if `pooled`, their mean as one member."""

    def __init__(self, trees: list[Any], columns: list[Ints] | None, pooled: bool) -> None:
        self.trees, self.columns, self.pooled = trees, columns, pooled

    @property
    def shape(self) -> list[int]:
        return [1 if self.pooled else len(self.trees), int(self.trees[0].tree_.value.shape[2])]


def _pick_shape(operator: Any) -> None:
    width = len(operator.raw_operator.columns)
    operator.outputs[0].type = type(operator.inputs[0].type)([None, width])


def _convert_pick(scope: Any, operator: Any, container: Any) -> None:
    given, picked = operator.inputs[0].full_name, operator.outputs[0].full_name
    Nodes(scope, container).columns(given, operator.raw_operator.columns, picked)


def _trees_shape(operator: Any) -> None:
    operator.outputs[0].type = FloatTensorType([None, *operator.raw_operator.shape])


def _convert_trees(scope: Any, operator: Any, container: Any) -> None:
    forest, (members, outputs) = operator.raw_operator, operator.raw_operator.shape
    tables = [_tree_table(forest, b) for b in range(len(forest.trees))]
    table = {key: np.concatenate([one[key] for one in tables]).tolist() for key in tables[0]}
    nodes = Nodes(scope, container)
    cells = nodes.cast(operator.inputs[0].full_name, np.float32)
    table |= {"op_domain": ML, "op_version": 1, "n_targets": members * outputs}
    votes = nodes.add("TreeEnsembleRegressor", cells, **table)
    shape = nodes.constant([-1, members, outputs], np.int64)
    nodes.add("Reshape", votes, shape, output=operator.outputs[0].full_name)


def _tree_table(forest: Trees, b: int) -> dict[str, Array]:
    tree, outputs = forest.trees[b].tree_, forest.shape[1]
    leaf, features = tree.children_left < 0, tree.feature.clip(0)
    # scikit-learn compares float32 cells with float64 cuts; rounding down gives the same sides.
    exact = tree.threshold.clip(-3e38, 3e38)
    cuts = exact.astype(np.float32)
    cuts = np.where(cuts > exact, np.nextafter(cuts, np.float32(-np.inf)), cuts)
    values = tree.value[:, 0] / (len(forest.trees) if forest.pooled else 1)
    leaves, targets = np.nonzero(leaf[:, None] & ((values != 0) | (np.arange(outputs) == 0)))
    return {
        "nodes_treeids": np.full(len(leaf), b),
        "nodes_nodeids": np.arange(len(leaf)),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": features if forest.columns is None else forest.columns[b][features],
        "nodes_values": cuts,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "nodes_missing_value_tracks_true": tree.missing_go_to_left * ~leaf,
        "target_treeids": np.full(len(leaves), b),
        "target_nodeids": leaves,
        "target_ids": targets + (0 if forest.pooled else b * outputs),
        "target_weights": values[leaves, targets],
    }


update_registered_converter(Pick, "DemurPick", _pick_shape, _convert_pick)
update_registered_converter(Trees, "DemurTrees", _trees_shape, _convert_trees)
