"""Have skl2onnx write a chain of scikit-learn steps as an ONNX file."""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
import skl2onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from skl2onnx.sklapi import CastTransformer
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from demur.core.conversion import imputers
from demur.core.conversion.boosters.to_onnx import Boosted
from demur.core.conversion.members import FORESTS, Chain
from demur.core.conversion.operators import convert_nested_forest
from demur.core.conversion.vectorisers import token_options

# "single" computes in float32, and "double" in float64. "mixed" transforms in float64 and rounds to
# float32 before the last step.
Precision = Literal["mixed", "single", "double"]
# In the order to try them. Tree models round their input to float32 once, at the end. Rounded
# earlier or never, a scaled value can fall on the other side of a cut. But not every step converts
# in float64.
PRECISIONS: tuple[Precision, ...] = ("mixed", "single", "double")

_OPSETS = {"": 18, "ai.onnx.ml": 3}  # the versions of ONNX's operators that the converters write

# Its warnings concern trial exports, whose answers are checked anyway.
warnings.filterwarnings("ignore", module=r"skl2onnx\.")


class GraphInput(NamedTuple):
    """One input of an exported graph, which takes [rows, width] of text or of numbers."""

    name: str
    width: int
    is_text: bool
    is_read: bool = True  # if not, the estimator is told of it, and the graph does without it


def export(chain: Chain, inputs: list[GraphInput], precision: Precision) -> bytes:
    """Return the bytes of an ONNX file that applies the chain's steps to these inputs.

    If the chain cannot be converted in this way, skl2onnx may raise any kind of error.
    """
    *transformers, last_step = chain
    input_types = _input_types(inputs, last_step, precision)
    if precision == "mixed" and not isinstance(last_step, Boosted):  # which rounds for itself
        chain = [*transformers, CastTransformer(dtype=np.float32), last_step]
    options: dict[Any, Any] = token_options(chain)
    if precision == "single":
        # ONNX's scaler multiplies by a reciprocal, which rounds differently from a division.
        options[StandardScaler] = {"div": "div"}
    if is_classifier(last_step):
        options[id(last_step)] = {"zipmap": False}
    proto = skl2onnx.convert_sklearn(
        Pipeline([(f"step{number}", step) for number, step in enumerate(chain)]),
        "demur",
        input_types,
        target_opset=_OPSETS,
        custom_conversion_functions=imputers.CONVERTERS
        | dict.fromkeys(FORESTS, convert_nested_forest),
        custom_shape_calculators=imputers.SHAPE_CALCULATORS,
        custom_parsers=imputers.PARSERS,
        options=options,
    )
    for position in reversed(range(len(inputs))):
        if not inputs[position].is_read:
            del proto.graph.input[position]
    return bytes(proto.SerializeToString())


def _input_types(
    inputs: list[GraphInput], last_step: Any, precision: Precision
) -> list[tuple[str, Any]]:
    """Return the name and the skl2onnx type of each input.

    A column that a booster reads as categories comes as text, even if its categories are numbers.
    """
    categorical_columns = last_step.booster.categories if isinstance(last_step, Boosted) else {}
    is_one_matrix = len(inputs) == 1 and inputs[0].width > 1
    if categorical_columns and is_one_matrix:
        raise ValueError("Categories need one input for each column.")
    number_type = FloatTensorType if precision == "single" else DoubleTensorType
    types = []
    for position, graph_input in enumerate(inputs):
        is_text = graph_input.is_text or position in categorical_columns
        tensor_type = StringTensorType if is_text else number_type
        types.append((graph_input.name, tensor_type([None, graph_input.width])))
    return types
