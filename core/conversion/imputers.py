"""Converters for scikit-learn's imputers that do what those of skl2onnx cannot.

They work in float64, fill missing text, and support `add_indicator`.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn_simple_model
from skl2onnx.common.data_types import StringTensorType, guess_numpy_type
from sklearn.impute import MissingIndicator, SimpleImputer

from demur.core.conversion.nodes import Nodes
from demur.core.data.cells import as_text

MISSING = "nan"  # how skl2onnx spells NaN among an encoder's categories


class _Input(NamedTuple):
    """What an imputer is given. The first two fields are names of values in the graph."""

    cells: str  # [rows, columns]
    is_missing: str  # booleans [rows, columns]
    dtype: type  # of the cells; `object` for text


def _read_input(nodes: Nodes, operator: Any) -> _Input:
    """Add nodes that join an imputer's inputs into one matrix, and mark its missing cells."""
    input_type = operator.inputs[0].type
    marker = operator.raw_operator.missing_values
    cells = nodes.add("Concat", *(variable.full_name for variable in operator.inputs), axis=1)
    if isinstance(input_type, StringTensorType):
        text_marker = marker if isinstance(marker, str) else MISSING
        flags = nodes.look_up(cells, keys_strings=[text_marker], values_int64s=[1], default_int64=0)
        return _Input(cells=cells, is_missing=nodes.cast(flags, bool), dtype=object)
    dtype = guess_numpy_type(input_type)
    if isinstance(marker, int | float | np.number) and not np.isnan(marker):
        return _Input(cells, nodes.add("Equal", cells, nodes.constant(marker, dtype)), dtype)
    return _Input(cells, nodes.add("IsNaN", cells), dtype)


def output_columns(step: Any) -> list[int]:
    """Return the positions of the input columns that a fitted imputer or indicator gives out.

    An imputer drops a column that was empty in training. An indicator covers only the columns that
    had missing values.
    """
    if isinstance(step, MissingIndicator):
        return list(step.features_)
    # An empty column has the fill NaN, which differs from itself. Other fills may be text.
    return [column for column, fill in enumerate(step.statistics_) if fill == fill]


def _declare_output(operator: Any) -> None:
    """Tell skl2onnx how many columns an imputer or indicator gives, in the type of its input."""
    tensor_type = type(operator.inputs[0].type)
    operator.outputs[0].type = tensor_type([None, len(output_columns(operator.raw_operator))])


def _convert_simple_imputer(scope: Any, operator: Any, container: Any) -> None:
    """Add nodes that replace each missing cell by a `SimpleImputer`'s value for its column."""
    nodes = Nodes(scope, container)
    imputer = operator.raw_operator
    cells, is_missing, dtype = _read_input(nodes, operator)
    if dtype is object:
        fills = [as_text(fill) for fill in imputer.statistics_]
    else:  # a graph may hold no NaN, and the columns that have it are dropped anyway
        fills = [np.nan_to_num(fill) for fill in imputer.statistics_]
    filled = nodes.add("Where", is_missing, nodes.constant(fills, dtype), cells)
    nodes.columns(filled, output_columns(imputer), operator.outputs[0].full_name)


def _convert_indicator(scope: Any, operator: Any, container: Any) -> None:
    """Add nodes for a `MissingIndicator`: 1 or 0 for numbers, and "True" or "False" for text."""
    nodes = Nodes(scope, container)
    _, is_missing, dtype = _read_input(nodes, operator)
    yes, no = ("True", "False") if dtype is object else (1, 0)
    flags = nodes.add("Where", is_missing, nodes.constant(yes, dtype), nodes.constant(no, dtype))
    nodes.columns(flags, output_columns(operator.raw_operator), operator.outputs[0].full_name)


def _parse_imputer(scope: Any, imputer: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """Declare an imputer to skl2onnx, and return the list of its output variables.

    One with `add_indicator` is declared as two steps, whose columns are then joined: first the
    filled ones, and then the indicator's.
    """
    tensor_type = type(inputs[0].type)
    steps = [copy(imputer).set_params(add_indicator=False)]
    if imputer.indicator_ is not None and len(imputer.indicator_.features_):
        steps.append(imputer.indicator_)
    outputs = []
    for step in steps:
        outputs += _parse_sklearn_simple_model(scope, step, inputs, custom_parsers)
        outputs[-1].type = tensor_type()
    if len(outputs) == 1:
        return outputs
    concatenation = scope.declare_local_operator("SklearnConcat")
    concatenation.inputs = outputs
    concatenation.outputs.append(scope.declare_local_variable("imputed", tensor_type()))
    return concatenation.outputs


# These are passed to each export, so that skl2onnx keeps its converters for any other caller.
CONVERTERS = {SimpleImputer: _convert_simple_imputer}
SHAPE_CALCULATORS = {SimpleImputer: _declare_output}
PARSERS = {SimpleImputer: _parse_imputer}

update_registered_converter(
    MissingIndicator, "DemurMissingIndicator", _declare_output, _convert_indicator
)
