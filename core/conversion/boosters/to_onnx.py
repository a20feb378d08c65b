"""Write a booster as ONNX nodes, at the end of a pipeline or nested in another estimator."""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._supported_operators import sklearn_operator_name_map
from skl2onnx.common.data_types import DoubleTensorType, StringTensorType, guess_numpy_type
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier

from demur.core.conversion.boosters.libraries import read_booster
from demur.core.conversion.boosters.tree_table import CategoryTest, TreeTable
from demur.core.conversion.boosters.trees import Booster
from demur.core.conversion.nodes import ML_DOMAIN, Nodes
from demur.core.data.cells import as_text

_MISSING_CODE = -(2**40)  # stands for NaN among integers; no category has such a code
_LINK_OPERATORS = {"identity": "Identity", "logistic": "Sigmoid", "exp": "Exp"}


class Boosted(TransformerMixin, BaseEstimator):
    """A last step, for export only, that gives a booster's probabilities or its value.

    A column that is listed in `booster.categories` must reach it as text.
    """

    def __init__(self, booster: Booster, classifies: bool) -> None:
        """Give [rows, classes] if the booster `classifies`, and otherwise [rows, 1]."""
        self.booster = booster
        self.classifies = classifies


def _declare_boosted_output(operator: Any) -> None:
    """Tell skl2onnx that a `Boosted` step gives float64 [rows, outputs]."""
    step: Boosted = operator.raw_operator
    width = len(step.booster.base_margins)
    if step.classifies:
        width = max(width, 2)  # two classes share one margin
    operator.outputs[0].type = DoubleTensorType([None, width])


def _convert_boosted(scope: Any, operator: Any, container: Any) -> None:
    """Add the nodes that take a `Boosted` step's inputs to its answers."""
    nodes = Nodes(scope, container)
    step: Boosted = operator.raw_operator
    margins = _add_margins(nodes, step.booster, operator.inputs)
    answers = _add_link(nodes, step.booster, margins, step.classifies)
    nodes.add("Identity", answers, output=operator.outputs[0].full_name)


def _add_link(nodes: Nodes, booster: Booster, margins: str, classifies: bool) -> str:
    """Add nodes that turn margins into probabilities or values, and return the result's name."""
    if booster.link == "softmax":
        return nodes.add("Softmax", margins, axis=1)
    if booster.link == "signed_square":
        return nodes.add("Mul", margins, nodes.add("Abs", margins))
    if booster.link == "softplus":  # the runtime's own has no float64
        one = nodes.constant(1, float)
        return nodes.add("Log", nodes.add("Add", one, nodes.add("Exp", margins)))
    value = nodes.add(_LINK_OPERATORS[booster.link], margins)
    if not classifies:
        return value
    first_class = nodes.add("Sub", nodes.constant(1, float), value)  # `value` is the second class
    return nodes.add("Concat", first_class, value, axis=1)


def _add_margins(nodes: Nodes, booster: Booster, inputs: list[Any]) -> str:
    """Add nodes that run the trees on skl2onnx's input variables, and sum their leaves.

    Return the name of the margins, which are float64 [rows, outputs].
    """
    cells = _add_cells(nodes, booster, inputs)
    table = TreeTable(booster.trees, sum(variable.type.shape[1] for variable in inputs))
    flags = [
        _add_category_flags(nodes, cells, feature, list(tests))
        for feature, tests in table.category_tests.items()
    ]
    sums = nodes.add(
        "TreeEnsembleRegressor",
        nodes.add("Concat", cells, *flags, axis=1),
        op_domain=ML_DOMAIN,
        op_version=3,  # the first that takes its cuts in float64
        n_targets=len(booster.base_margins),
        **table.attributes(),
    )
    return nodes.add("Add", nodes.cast(sums, float), nodes.constant(booster.base_margins, float))


def _add_cells(nodes: Nodes, booster: Booster, inputs: list[Any]) -> str:
    """Add nodes that join the inputs into one float64 matrix, and return its name.

    Categories become their codes, numbers are rounded as the library rounds them, and every missing
    value becomes NaN.
    """
    columns = []
    for position, variable in enumerate(inputs):
        values = variable.full_name
        if isinstance(variable.type, StringTensorType):
            if position not in booster.categories:
                raise ValueError("A column of text reaches the booster without an encoder.")
            values = _add_codes(nodes, values, booster.categories[position])
        columns.append(nodes.cast(values, float))
    cells = nodes.add("Concat", *columns, axis=1)
    if booster.rounds_to_float32:
        cells = nodes.cast(nodes.cast(cells, np.float32), float)
    for marker in booster.missing_values:
        is_missing = nodes.add("Equal", cells, nodes.constant(np.float32(marker), float))
        cells = nodes.add("Where", is_missing, nodes.constant(np.nan, float), cells)
    return cells


def _add_codes(nodes: Nodes, texts: str, categories: list[Any]) -> str:
    """Add a node that gives each text's position among `categories`, or NaN. Return its name."""
    return nodes.look_up(
        texts,
        keys_strings=[as_text(category) for category in categories],
        values_floats=[float(code) for code in range(len(categories))],
        default_float=np.nan,
    )


def _add_category_flags(nodes: Nodes, cells: str, feature: int, tests: list[CategoryTest]) -> str:
    """Add nodes that apply tests of categories to one column of `cells`.

    Return the name of the flags [rows, tests], which are 0 where a row goes left and otherwise 1.
    They are looked up in a table, which has a line for each code that any test names, then one for
    a missing value, and then one for all other codes.
    """
    codes = sorted({code for test in tests for code in test.codes})
    goes_left = [[code in test.codes for test in tests] for code in codes]
    goes_left.append([test.missing_goes_left for test in tests])
    goes_left.append([False] * len(tests))

    column = nodes.add("Reshape", nodes.columns(cells, feature), nodes.constant(-1, np.int64))
    is_missing = nodes.add("IsNaN", column)
    column = nodes.add("Where", is_missing, nodes.constant(_MISSING_CODE, float), column)
    lines = nodes.look_up(
        nodes.cast(column, np.int64),
        keys_int64s=[*codes, _MISSING_CODE],
        values_int64s=list(range(len(codes) + 1)),
        default_int64=len(codes) + 1,
    )
    goes_right = nodes.constant(~np.array(goes_left), bool)
    return nodes.cast(nodes.add("Gather", goes_right, lines), float)


def register_nested_booster(estimator_class: type) -> None:
    """Teach skl2onnx a boosting library's estimator class, unless it has a converter for it.

    The converters of a stack or a calibration look up their parts by class, so a booster inside one
    cannot be replaced by a `Boosted` step.
    """
    if estimator_class in sklearn_operator_name_map:
        return
    update_registered_converter(
        estimator_class,
        f"Demur{estimator_class.__name__}",
        _declare_nested_outputs,
        _convert_nested,
        options={"raw_scores": [True, False], "nocl": [True, False], "zipmap": [True, False]},
    )


def _declare_nested_outputs(operator: Any) -> None:
    """Tell skl2onnx the shapes of a nested booster's labels and probabilities, or of its values."""
    estimator = operator.raw_operator
    if is_classifier(estimator):
        operator.outputs[0].type.shape = [None]
        operator.outputs[-1].type.shape = [None, len(estimator.classes_)]
    else:
        operator.outputs[-1].type.shape = [None, 1]


def _convert_nested(scope: Any, operator: Any, container: Any) -> None:
    """Add the nodes of a booster inside another estimator, with the outputs that skl2onnx expects.

    A regressor has one output, its values. A classifier has its labels, and then its probabilities
    or, if the outer estimator asks for raw scores, what its `decision_function` gives.
    """
    nodes = Nodes(scope, container)
    estimator = operator.raw_operator
    booster = read_booster(estimator)
    margins = _add_margins(nodes, booster, operator.inputs)
    scores = _add_link(nodes, booster, margins, is_classifier(estimator))
    if len(operator.outputs) > 1:
        nodes.add("ArgMax", scores, output=operator.outputs[0].full_name, axis=1, keepdims=0)
        wants_raw_scores = container.get_options(estimator, {"raw_scores": False})["raw_scores"]
        if wants_raw_scores and hasattr(estimator, "decision_function"):
            negated = nodes.add("Neg", margins)
            classes_share_a_margin = len(booster.base_margins) == 1
            class_margins = [negated, margins] if classes_share_a_margin else [margins]
            scores = nodes.add("Concat", *class_margins, axis=1)
    scores_output = operator.outputs[-1]
    nodes.cast(scores, guess_numpy_type(scores_output.type), scores_output.full_name)


update_registered_converter(Boosted, "DemurBoosted", _declare_boosted_output, _convert_boosted)
