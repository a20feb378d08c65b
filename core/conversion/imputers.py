"""Imputers as skl2onnx lacks them: in float64, with gaps in text, and with `add_indicator`."""

from copy import copy
from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn_simple_model
from skl2onnx.common.data_types import StringTensorType, guess_numpy_type
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer

from demur.core.arrays import Array, Flags, Floats
from demur.core.conversion.nodes import Nodes
from demur.core.data.cells import as_text

MISSING = "nan"  # how skl2onnx spells NaN among an encoder's categories


def _cells_and_gaps(nodes: Nodes, operator: Any) -> tuple[str, str, type]:
    """The inputs as one matrix, where it has gaps, and its type."""
    given, gap = operator.inputs[0].type, operator.raw_operator.missing_values
    cells = nodes.add("Concat", *(one.full_name for one in operator.inputs), axis=1)
    if isinstance(given, StringTensorType):
        gaps = [gap if isinstance(gap, str) else MISSING]
        flags = nodes.look_up(cells, keys_strings=gaps, values_int64s=[1], default_int64=0)
        return cells, nodes.cast(flags, bool), object
    dtype = guess_numpy_type(given)
    if isinstance(gap, int | float | np.number) and gap == gap:
        return cells, nodes.add("Equal", cells, nodes.constant(gap, dtype)), dtype
    return cells, nodes.add("IsNaN", cells), dtype


def _kept(imputer: Any) -> list[int]:
    """It drops a column that was empty in training."""
    if isinstance(imputer, KNNImputer):
        return list(np.flatnonzero(imputer._valid_mask | imputer.keep_empty_features))
    return [j for j, value in enumerate(imputer.statistics_) if value == value]


def _shape(operator: Any) -> None:
    step = operator.raw_operator
    width = len(step.features_ if isinstance(step, MissingIndicator) else _kept(step))
    operator.outputs[0].type = type(operator.inputs[0].type)([None, width])


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    nodes, imputer = Nodes(scope, container), operator.raw_operator
    cells, gaps, dtype = _cells_and_gaps(nodes, operator)
    spell = as_text if dtype is object else np.nan_to_num
    fill = nodes.constant([spell(value) for value in imputer.statistics_], dtype)
    nodes.columns(
        nodes.add("Where", gaps, fill, cells), _kept(imputer), operator.outputs[0].full_name
    )


def _convert_neighbours(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx's own graph holds the training rows' NaN, which no ensemble's weights may."""
    nodes, imputer = Nodes(scope, container), operator.raw_operator
    if imputer.weights != "uniform" or imputer.metric != "nan_euclidean":
        raise ValueError("A KNNImputer converts only with its default weights and metric.")
    cells, gaps, dtype = _cells_and_gaps(nodes, operator)
    known = ~imputer._mask_fit_X
    rows = np.where(known, imputer._fit_X, 0)
    distances, shared = _distances(nodes, nodes.cast(cells, float), gaps, rows, known)
    fills = []
    for values, present in zip(rows.T, known.T, strict=True):
        donors = np.flatnonzero(present) if present.any() else [0]
        nearest = nodes.smallest(
            nodes.columns(distances, donors), min(imputer.n_neighbors, len(donors))
        )
        usable = nodes.add("GatherElements", nodes.columns(shared, donors), nearest, axis=1)
        found = nodes.add("Gather", nodes.constant(values[donors], float), nearest)
        across = nodes.constant(1, np.int64)
        total = nodes.add("ReduceSum", nodes.add("Mul", found, usable), across)
        mean = nodes.add("Div", total, nodes.add("ReduceSum", usable, across))
        usual = nodes.constant(values[donors].mean(), float)
        fills.append(nodes.add("Where", nodes.add("IsNaN", mean), usual, mean))
    filled = nodes.add("Where", gaps, nodes.cast(nodes.add("Concat", *fills, axis=1), dtype), cells)
    nodes.columns(filled, _kept(imputer), operator.outputs[0].full_name)


def _distances(nodes: Nodes, cells: str, gaps: str, rows: Floats, known: Flags) -> tuple[str, str]:
    """To each training row: the mean square over the shared columns, and 1 if there are any."""

    def times(left: str, right: Array) -> str:
        return nodes.add("MatMul", left, nodes.constant(right.T, float))

    x = nodes.add("Where", gaps, nodes.constant(0, float), cells)
    present = nodes.cast(nodes.add("Not", gaps), float)
    squares = nodes.add("Add", times(nodes.add("Mul", x, x), known), times(present, rows**2))
    means = nodes.add("Div", nodes.add("Add", squares, times(x, -2 * rows)), times(present, known))
    apart = nodes.add("IsNaN", means)
    distances = nodes.add("Where", apart, nodes.constant(np.inf, float), means)
    return distances, nodes.cast(nodes.add("Not", apart), float)


def _convert_indicator(scope: Any, operator: Any, container: Any) -> None:
    nodes = Nodes(scope, container)
    _, gaps, dtype = _cells_and_gaps(nodes, operator)
    yes, no = (nodes.constant(str(v) if dtype is object else v, dtype) for v in (True, False))
    flags = nodes.add("Where", gaps, yes, no)
    nodes.columns(flags, operator.raw_operator.features_, operator.outputs[0].full_name)


def _parse(scope: Any, imputer: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """The filled columns, and then the indicator's."""
    indicator = imputer.indicator_
    filling = copy(imputer).set_params(add_indicator=False)
    steps = [filling] if indicator is None or not len(indicator.features_) else [filling, indicator]
    outputs = []
    for step in steps:
        outputs += _parse_sklearn_simple_model(scope, step, inputs, custom_parsers)
        outputs[-1].type = type(inputs[0].type)()
    if not outputs[1:]:
        return outputs
    joining = scope.declare_local_operator("SklearnConcat")
    joining.inputs = outputs
    joining.outputs.append(scope.declare_local_variable("imputed", type(inputs[0].type)()))
    return joining.outputs


CONVERSIONS = {SimpleImputer: _convert_imputer, KNNImputer: _convert_neighbours}
SHAPES = {SimpleImputer: _shape, KNNImputer: _shape}
PARSERS = {SimpleImputer: _parse, KNNImputer: _parse}
update_registered_converter(MissingIndicator, "DemurMissingIndicator", _shape, _convert_indicator)
