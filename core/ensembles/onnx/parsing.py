"""Parse ONNX bytes, and refuse what could read files or run for ever. Nothing is run here."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from demur.core.errors import MissingExtraError, ModelFileError

try:
    import onnx
    from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
except ImportError as error:
    raise MissingExtraError("An ONNX ensemble", "onnx") from error

_PICKLE_START = b"\x80"
_STANDARD_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
_TOKENIZER = ("com.microsoft", "Tokenizer")  # what scikit-learn's text vectorisers become
_REFUSED_OPERATORS = ("Loop", "EPContext")  # the first may never end, and the second loads code
# The attributes in which the operators for linear models, trees and scalers keep their weights.
_WEIGHT_ATTRIBUTES = {
    "coefficients",
    "intercepts",
    "class_weights",
    "target_weights",
    "scale",
    "offset",
}


def parse(content: bytes) -> onnx.ModelProto:
    """Return the ONNX model in a file's bytes.

    Raise a `ModelFileError` if it is corrupt, refers to other files, has NaN among its weights, or
    uses an operator that is not allowed.
    """
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(content)
    except DecodeError:
        proto.Clear()  # so that it is refused below, like any other incomplete file
    if not proto.graph.input or not proto.graph.output or not proto.opset_import:
        is_pickle = content.startswith(_PICKLE_START)
        diagnosis = "a pickle, which demur never opens" if is_pickle else "corrupt or cut short"
        raise ModelFileError(
            f"This is not a whole .demur or ONNX file: it is {diagnosis}. "
            "Convert a scikit-learn estimator with demur.from_sklearn."
        )
    # protobuf hands over a string that is not UTF-8 as bytes.
    if not all(isinstance(value.name, str) for value in (*proto.graph.input, *proto.graph.output)):
        raise ModelFileError(
            "The ONNX graph is corrupt: the name of an input or output is no text."
        )
    local_functions = {(function.domain, function.name) for function in proto.functions}
    for message in nested_messages(proto):
        if isinstance(message, onnx.TensorProto):
            _check_tensor(message)
        elif isinstance(message, onnx.NodeProto):
            _check_node(message, local_functions)
    return proto


def nested_messages(message: Any) -> Iterator[Any]:
    """Yield a protobuf message and every message inside it, at any depth.

    Walking all fields means that subgraphs, functions and sparse tensors are not missed.
    """
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            children = [value] if isinstance(value, Message) else value
            for child in children:
                yield from nested_messages(child)


def _check_tensor(tensor: onnx.TensorProto) -> None:
    """Refuse a tensor that is kept in another file, is corrupt, or has NaN among its weights."""
    if tensor.external_data or tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelFileError(
            f"The ONNX tensor {tensor.name!r} is kept as external data, which demur never reads. "
            "Save the graph as one file, with save_as_external_data=False."
        )
    if tensor.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        try:
            values = onnx.numpy_helper.to_array(tensor)
        except ValueError as error:
            raise ModelFileError(f"The ONNX tensor {tensor.name!r} is corrupt: {error}.") from error
        if values.size > 1:  # a lone NaN is how a graph spells a missing value
            _check_weights(tensor.name, values)


def _check_node(node: onnx.NodeProto, local_functions: set[tuple[str, str]]) -> None:
    """Refuse a node whose operator is not allowed, or that has NaN among its weights.

    `local_functions` has the domain and name of each function that the file defines. A node may
    call those, since their nodes are checked in turn.
    """
    operator = (node.domain, node.op_type)
    is_known = (
        node.domain in _STANDARD_DOMAINS or operator == _TOKENIZER or operator in local_functions
    )
    if not is_known or node.op_type in _REFUSED_OPERATORS:
        raise ModelFileError(
            f"The graph uses the operator {node.op_type!r} of {node.domain or 'ai.onnx'!r}. "
            "demur runs the standard ONNX operators only, and not Loop, which may never end."
        )
    for attribute in node.attribute:
        if attribute.name in _WEIGHT_ATTRIBUTES:
            _check_weights(attribute.name, attribute.floats)


def _check_weights(name: str, values: Any) -> None:
    """Refuse the weights called `name` if any of them is NaN."""
    if np.isnan(values).any():
        raise ModelFileError(f"The ONNX weights {name!r} hold NaN. Train the model again.")
