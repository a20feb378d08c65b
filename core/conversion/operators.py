"""Conversions that skl2onnx lacks: each tree's own vote, gaps in trees, and gaps in text."""

from copy import copy
from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.impute import SimpleImputer

from demur.core.arrays import Array, Ints

MISSING = "nan"  # how skl2onnx spells NaN among an encoder's categories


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
    columns = _constant(scope, container, TensorProto.INT64, operator.raw_operator.columns)
    inputs = [operator.inputs[0].full_name, columns]
    _node(scope, container, "Gather", inputs, operator.outputs[0].full_name, axis=1)


def _trees_shape(operator: Any) -> None:
    operator.outputs[0].type = FloatTensorType([None, *operator.raw_operator.shape])


def _convert_trees(scope: Any, operator: Any, container: Any) -> None:
    forest, (members, outputs) = operator.raw_operator, operator.raw_operator.shape
    tables = [_tree_table(forest, b) for b in range(len(forest.trees))]
    table = {key: np.concatenate([one[key] for one in tables]).tolist() for key in tables[0]}
    cells = _node(scope, container, "Cast", [operator.inputs[0].full_name], to=TensorProto.FLOAT)
    table |= {"op_domain": "ai.onnx.ml", "op_version": 1, "n_targets": members * outputs}
    votes = _node(scope, container, "TreeEnsembleRegressor", [cells], **table)
    shape = _constant(scope, container, TensorProto.INT64, [-1, members, outputs])
    _node(scope, container, "Reshape", [votes, shape], operator.outputs[0].full_name)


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


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    imputer, given = operator.raw_operator, operator.inputs[0].type
    names = [one.full_name for one in operator.inputs]
    if isinstance(given, DoubleTensorType) and np.isnan(imputer.missing_values):
        cells = _node(scope, container, "Concat", names, axis=1)
        fill = _constant(scope, container, TensorProto.DOUBLE, imputer.statistics_)
        missing = _node(scope, container, "IsNaN", [cells])
        _node(scope, container, "Where", [missing, fill, cells], operator.outputs[0].full_name)
        return
    if isinstance(given, StringTensorType) and not isinstance(imputer.missing_values, str):
        operator.raw_operator = copy(imputer).set_params(missing_values=MISSING)
    convert_sklearn_imputer(scope, operator, container)


def _node(
    scope: Any, container: Any, kind: str, inputs: list[str], output: str = "", **attributes: Any
) -> str:
    output = output or scope.get_unique_variable_name(kind)
    container.add_node(
        kind, inputs, output, name=scope.get_unique_operator_name(kind), **attributes
    )
    return output


def _constant(scope: Any, container: Any, element: int, values: Any) -> str:
    name: str = scope.get_unique_variable_name("constant")
    container.add_initializer(name, element, [len(values)], np.asarray(values).tolist())
    return name


CONVERSIONS = {SimpleImputer: _convert_imputer}
update_registered_converter(Pick, "DemurPick", _pick_shape, _convert_pick)
update_registered_converter(Trees, "DemurTrees", _trees_shape, _convert_trees)
