"""Small ONNX graphs, written by hand."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# For the columns age and debt, and the classes bad and good: [members, columns, classes].
WEIGHTS = np.array([[[0, 0.01 * b], [1 + b / 2, -1]] for b in range(3)], np.float32)


def linear(weights=WEIGHTS, last="Softmax", members_first=True, batch=None, **metadata):
    """Softmax(X @ weights): [members, rows, classes], or [rows, classes] for a matrix."""
    nodes = [helper.make_node("MatMul", ["X", "W"], ["scores"])]
    if not members_first:
        nodes.append(helper.make_node("Transpose", ["scores"], ["turned"], perm=[1, 0, 2]))
    nodes.append(helper.make_node(last, nodes[-1].output, ["out"]))
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [batch, weights.shape[-2]])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "W")],
    )
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return proto


def named(**options):
    return linear(**{"columns": ["age", "debt"], "classes": ["bad", "good"], **options})


def votes(X, weights=WEIGHTS):
    scores = np.exp(X[["age", "debt"]].to_numpy() @ weights.astype(float))
    return scores / scores.sum(axis=-1, keepdims=True)


def external(tensor):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor
