"""A booster as ONNX nodes."""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx._supported_operators import sklearn_operator_name_map
from skl2onnx.common.data_types import DoubleTensorType, StringTensorType, guess_numpy_type
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier

from demur.core.conversion.boosters import Booster, Leaf, Split, read_booster
from demur.core.conversion.nodes import ML, Nodes
from demur.core.data.cells import as_text

_GAP = -(2**40)  # as a category's code


class Boosted(TransformerMixin, BaseEstimator):
    """Gives the probabilities or the value. A column of `booster.categories` comes as text."""

    def __init__(self, booster: Booster, classifies: bool) -> None:
        self.booster, self.classifies = booster, classifies


def _shape(operator: Any) -> None:
    step = operator.raw_operator
    operator.outputs[0].type = DoubleTensorType(
        [None, max(len(step.booster.base), 1 + step.classifies)]
    )


def _convert(scope: Any, operator: Any, container: Any) -> None:
    nodes, step = Nodes(scope, container), operator.raw_operator
    margins = _margins(nodes, step.booster, operator.inputs)
    answers = _answers(nodes, step.booster, margins, step.classifies)
    nodes.add("Identity", answers, output=operator.outputs[0].full_name)


def _answers(nodes: Nodes, booster: Booster, margins: str, classifies: bool) -> str:
    if booster.link == "softmax":
        return nodes.add("Softmax", margins, axis=1)
    value = nodes.add({"logistic": "Sigmoid", "exp": "Exp"}.get(booster.link, "Identity"), margins)
    if not classifies:
        return value
    return nodes.add("Concat", nodes.add("Sub", nodes.constant(1, float), value), value, axis=1)


def _margins(nodes: Nodes, booster: Booster, inputs: list[Any]) -> str:
    """ONNX's trees compare with a number, so each test of categories becomes a column of flags."""
    cells, width = _cells(nodes, booster, inputs), sum(one.type.shape[1] for one in inputs)
    table = _TreeTable(booster, width)
    flags = [_flags(nodes, cells, feature, tests) for feature, tests in table.sets.items()]
    sums = nodes.add(
        "TreeEnsembleRegressor",
        nodes.add("Concat", cells, *flags, axis=1),
        op_domain=ML,
        op_version=3,
        n_targets=len(booster.base),
        **table.attributes(),
    )
    return nodes.add("Add", nodes.cast(sums, float), nodes.constant(booster.base, float))


def _cells(nodes: Nodes, booster: Booster, inputs: list[Any]) -> str:
    """One matrix of doubles, rounded as the library rounds it, with NaN for every gap."""

    def numbers(j: int, given: Any) -> str:
        if not isinstance(given.type, StringTensorType):
            return nodes.cast(given.full_name, float)
        if j not in booster.categories:
            raise ValueError("A column of text reaches the booster without an encoder.")
        names = [as_text(name) for name in booster.categories[j]]
        codes = nodes.look_up(
            given.full_name,
            keys_strings=names,
            values_floats=np.arange(len(names), dtype=float).tolist(),
            default_float=np.nan,
        )
        return nodes.cast(codes, float)

    cells = nodes.add("Concat", *(numbers(j, given) for j, given in enumerate(inputs)), axis=1)
    if booster.single:
        cells = nodes.cast(nodes.cast(cells, np.float32), float)
    for gap in booster.gaps:
        missing = nodes.add("Equal", cells, nodes.constant(np.float32(gap), float))
        cells = nodes.add("Where", missing, nodes.constant(np.nan, float), cells)
    return cells


def _flags(nodes: Nodes, cells: str, feature: int, tests: list[tuple[frozenset[int], bool]]) -> str:
    """[rows, tests]: 0 where the row goes left."""
    known = sorted(frozenset().union(*(members for members, _ in tests)))
    left = [[code in members for members, _ in tests] for code in known]
    left += [[gap_goes_left for _, gap_goes_left in tests], [False] * len(tests)]
    column = nodes.add("Reshape", nodes.columns(cells, feature), nodes.constant(-1, np.int64))
    column = nodes.add("Where", nodes.add("IsNaN", column), nodes.constant(_GAP, float), column)
    places = nodes.look_up(
        nodes.cast(column, np.int64),
        keys_int64s=[*known, _GAP],
        values_int64s=list(range(len(known) + 1)),
        default_int64=len(known) + 1,
    )
    return nodes.cast(nodes.add("Gather", nodes.constant(~np.array(left), bool), places), float)


class _TreeTable:
    def __init__(self, booster: Booster, width: int) -> None:
        self._width = width
        self._nodes: list[list[Any]] = []
        self._leaves: list[tuple[int, int, int, float]] = []
        self._sets: dict[int, dict[tuple[frozenset[int], bool], int]] = defaultdict(dict)
        for number, tree in enumerate(booster.trees):
            self._add(number, len(self._nodes), tree)
        self.sets = {feature: list(tests) for feature, tests in self._sets.items()}

    def _add(self, tree: int, first: int, node: Split | Leaf) -> int:
        """Returns the node's number within its tree, whose root stands at `first`."""
        number = len(self._nodes) - first
        self._nodes.append(row := [tree, number, "LEAF", (0, None), 0.0, 0, 0, 0])
        if not isinstance(node, Split):
            self._leaves += [(tree, number, output, value) for output, value in node.items()]
            return number
        flag, cut = None, node.test
        if isinstance(cut, frozenset):
            tests = self._sets[node.feature]
            flag, cut = tests.setdefault((cut, node.gap_goes_left), len(tests)), 0.5
        left, right = (self._add(tree, first, child) for child in (node.left, node.right))
        row[2:] = ["BRANCH_LEQ", (node.feature, flag), cut, left, right, int(node.gap_goes_left)]
        return number

    def attributes(self) -> dict[str, Any]:
        starts = np.cumsum([self._width, *map(len, self.sets.values())]).tolist()
        start = dict(zip(self.sets, starts, strict=False))
        trees, numbers, modes, sources, cuts, left, right, gaps = map(
            list, zip(*self._nodes, strict=True)
        )
        leaves = map(list, zip(*self._leaves, strict=True))
        return {
            "nodes_treeids": trees,
            "nodes_nodeids": numbers,
            "nodes_modes": modes,
            "nodes_featureids": [j if flag is None else start[j] + flag for j, flag in sources],
            "nodes_values_as_tensor": numpy_helper.from_array(np.array(cuts, np.float64)),
            "nodes_truenodeids": left,
            "nodes_falsenodeids": right,
            "nodes_missing_value_tracks_true": gaps,
        } | {f"target_{key}": next(leaves) for key in ("treeids", "nodeids", "ids", "weights")}


def register(kind: type) -> None:
    """For a booster inside a stack or a calibration, whose converters look their parts up."""
    if kind not in sklearn_operator_name_map:
        options = {"raw_scores": [True, False], "nocl": [True, False], "zipmap": [True, False]}
        update_registered_converter(
            kind, f"Demur{kind.__name__}", _inner_shape, _convert_inner, options=options
        )


def _inner_shape(operator: Any) -> None:
    model = operator.raw_operator
    operator.outputs[0].type.shape = [None]
    operator.outputs[-1].type.shape = [None, len(model.classes_) if is_classifier(model) else 1]


def _convert_inner(scope: Any, operator: Any, container: Any) -> None:
    nodes, model, last = Nodes(scope, container), operator.raw_operator, operator.outputs[-1]
    booster = read_booster(model)
    margins = _margins(nodes, booster, operator.inputs)
    answers = _answers(nodes, booster, margins, is_classifier(model))
    if operator.outputs[1:]:
        nodes.add("ArgMax", answers, output=operator.outputs[0].full_name, axis=1, keepdims=0)
        raw = container.get_options(model, {"raw_scores": False})["raw_scores"]
        if raw and hasattr(model, "decision_function"):
            both = [nodes.add("Neg", margins)] * (len(booster.base) == 1)
            answers = nodes.add("Concat", *both, margins, axis=1)
    nodes.cast(answers, guess_numpy_type(last.type), last.full_name)


update_registered_converter(Boosted, "DemurBoosted", _shape, _convert)
