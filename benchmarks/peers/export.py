"""Train 180 networks of 60-64-2, and write them for demur, NumPy and ONNX Runtime."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from demur import EnsembleClassifier, ICMClassifier

INPUTS, HIDDEN, ENSEMBLES, MEMBERS = 60, 64, 6, 30


def rows(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, INPUTS)).round(4)


def train():
    """With all six in the committee, so that no network can be skipped."""
    X = rows(1000, seed=0)
    experts = [
        (
            f"net{k}",
            EnsembleClassifier(
                "scaled", noise=0.1 * k, weight_decay=0.1, column_decay=0, epochs=10
            ),
        )
        for k in range(ENSEMBLES)
    ]
    machine = ICMClassifier(ensembles=experts, cascade=False, random_state=0)
    model = machine.fit(X, X[:, :9].sum(axis=1) > 0).model_
    committee = replace(
        model.ensembles["committee"], weights={e.digest: 1 / ENSEMBLES for e in parts_of(model)}
    )
    return replace(
        model,
        predictor=replace(model.predictor, ensembles=model.ensembles | {"committee": committee}),
    )


def parts_of(model):
    return [
        ensemble for ensemble in model.predictor.by_digest.values() if ensemble.kind == "trained"
    ]


def arrays(model):
    """Standardisation is folded into the first layer, which spares the peers a step."""
    first, first_bias, second, second_bias = [], [], [], []
    for ensemble in parts_of(model):
        (design,) = ensemble.steps
        for member in ensemble.members:
            cuts = np.cumsum([INPUTS * HIDDEN, HIDDEN, 2 * HIDDEN])
            w1, b1, w2, b2 = np.split(member.restarts[0][0].weights, cuts)
            first.append(w1.reshape(INPUTS, HIDDEN) * design.scale[:, None])
            first_bias.append(b1 - design.centre @ first[-1])
            second.append(w2.reshape(2, HIDDEN).T)
            second_bias.append(b2)
    named = {"first": first, "first_bias": first_bias, "second": second, "second_bias": second_bias}
    named["blend"] = np.full(ENSEMBLES, 1 / ENSEMBLES)
    return {name: np.array(values, np.float32) for name, values in named.items()}


def graph(nets, wide):
    """`wide` joins the first layers into one product; otherwise they are a batched one."""
    constants = {
        "second": nets["second"],
        "second_bias": nets["second_bias"][:, None],
        "blend": nets["blend"][None],
        "split": np.array([-1, ENSEMBLES * MEMBERS, HIDDEN]),
        "by_ensemble": np.array([ENSEMBLES, -1]),
        "by_member": np.array([MEMBERS, -1, 2]),
        "factor": np.array(2 / (MEMBERS - 1), np.float32),
    }
    steps = [
        ("MatMul", "x first", "product"),
        ("Add", "product first_bias", "sum"),
        ("Relu", "sum", "hidden"),
    ]
    constants |= {"first": nets["first"], "first_bias": nets["first_bias"][:, None]}
    if wide:
        constants |= {"first": np.hstack(nets["first"]), "first_bias": nets["first_bias"].ravel()}
        steps[2:] = [
            ("Relu", "sum", "flat"),
            ("Reshape", "flat split", "by_net"),
            ("Transpose", "by_net", "hidden"),
        ]
    steps += [
        ("MatMul", "hidden second", "raw"),
        ("Add", "raw second_bias", "scores"),
        ("Softmax", "scores", "shares"),
        ("Reshape", "shares by_ensemble", "stacked"),
        ("MatMul", "blend stacked", "blended"),
        ("Reshape", "blended by_member", "members"),
        ("ReduceMean", "members", "probabilities"),
        ("Sub", "members probabilities", "deviations"),
        ("ReduceSumSquare", "deviations", "squares"),
        ("Mul", "squares factor", "variance"),
    ]
    options = {
        "Transpose": {"perm": [1, 0, 2]},
        "ReduceMean": {"axes": [0], "keepdims": 0},
        "ReduceSumSquare": {"axes": [0, 2], "keepdims": 0},
    }
    nodes = [
        helper.make_node(op, given.split(), [made], **options.get(op, {}))
        for op, given, made in steps
    ]
    used = {name for node in nodes for name in node.input}
    tensors = [
        numpy_helper.from_array(value, name) for name, value in constants.items() if name in used
    ]
    shapes = {"x": [None, INPUTS], "probabilities": [None, 2], "variance": [None]}
    x, *outputs = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items()
    )
    whole = helper.make_graph(nodes, "nets", [x], outputs, tensors)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def export(folder):
    model = train()
    model.save(folder / "nets.demur")
    nets = arrays(model)
    np.savez(folder / "nets.npz", **nets)
    for name, wide in (("wide.onnx", True), ("batched.onnx", False)):
        onnx.save(graph(nets, wide), folder / name)
    return model
