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

_STANDARD = {"", "ai.onnx", "ai.onnx.ml"}
_TOKENIZER = ("com.microsoft", "Tokenizer")  # what scikit-learn's text vectorisers become
_WEIGHTS = {"coefficients", "intercepts", "class_weights", "target_weights", "scale", "offset"}


def parse(content: bytes) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(content)
    except DecodeError:
        proto.Clear()
    if not proto.graph.input or not proto.graph.output or not proto.opset_import:
        found = "a pickle, which demur never opens" if content[:1] == b"\x80" else None
        raise ModelFileError(
            f"This is not a whole .demur or ONNX file: it is {found or 'corrupt or cut short'}. "
            "Convert a scikit-learn estimator with demur.from_sklearn."
        )
    # protobuf hands over a string that is not UTF-8 as bytes.
    if not all(isinstance(one.name, str) for one in (*proto.graph.input, *proto.graph.output)):
        raise ModelFileError(
            "The ONNX graph is corrupt: the name of an input or output is no text."
        )
    own = {(function.domain, function.name) for function in proto.functions}
    for part in parts(proto):
        if isinstance(part, onnx.TensorProto):
            _check_tensor(part)
        elif isinstance(part, onnx.NodeProto):
            _check_node(part, own)
    return proto


def parts(message: Any) -> Iterator[Any]:
    """Every nested message, so that subgraphs, functions and sparse tensors are not missed."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from parts(child)


def _check_tensor(tensor: onnx.TensorProto) -> None:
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


def _check_node(node: onnx.NodeProto, own: set[tuple[str, str]]) -> None:
    known = node.domain in _STANDARD or (node.domain, node.op_type) in {_TOKENIZER, *own}
    if not known or node.op_type in ("Loop", "EPContext"):
        raise ModelFileError(
            f"The graph uses the operator {node.op_type!r} of {node.domain or 'ai.onnx'!r}. "
            "demur runs the standard ONNX operators only, and not Loop, which may never end."
        )
    for attribute in node.attribute:
        if attribute.name in _WEIGHTS:
            _check_weights(attribute.name, attribute.floats)


def _check_weights(name: str, values: Any) -> None:
    if np.isnan(values).any():
        raise ModelFileError(f"The ONNX weights {name!r} hold NaN. Train the model again.")
