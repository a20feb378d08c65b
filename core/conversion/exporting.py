"""Take a scikit-learn estimator apart into its members, and write those as ONNX."""

import warnings
from typing import Any

import numpy as np

from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS
from demur.core.errors import MissingExtraError

try:
    import skl2onnx
    from skl2onnx.common import data_types
    from skl2onnx.sklapi import CastTransformer
except ImportError as error:
    raise MissingExtraError("from_sklearn", "onnx") from error

from sklearn import ensemble as kinds
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from demur.core.conversion.operators import CONVERSIONS, Pick, Trees

_TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
_FORESTS = (
    kinds.RandomForestClassifier,
    kinds.RandomForestRegressor,
    kinds.ExtraTreesClassifier,
    kinds.ExtraTreesRegressor,
)
# Tree models round their input to float32 once, at the end. Rounded earlier or never, a scaled
# value can fall on the other side of a cut. Not every step converts in float64, though.
PRECISIONS = ("mixed", "single", "double")
_OPSETS = {"": 18, "ai.onnx.ml": 3}

Chain = list[Any]  # transformers, then what answers


def members_of(estimator: Any) -> tuple[list[Chain], tuple[float, ...]]:
    """One chain for each graph, and the members' weights if they have any."""
    *before, last = _steps(estimator)
    chains, weights = [[_as_trees(last, pooled=False)]], list[float]()
    if isinstance(last, kinds.VotingClassifier | kinds.VotingRegressor):
        stated = [1] * len(last.estimators) if last.weights is None else last.weights
        given = zip(last.estimators, stated, strict=True)
        shares = [float(weight) for (_, member), weight in given if member != "drop"]
        chains = [_pooled(m) for m, share in zip(last.estimators_, shares, strict=True) if share]
        weights = [share for share in shares if share]
    elif isinstance(last, kinds.BaggingClassifier | kinds.BaggingRegressor):
        members, columns = last.estimators_, last.estimators_features_
        if all(isinstance(member, _TREES) for member in members):
            chains = [[Trees(members, columns, pooled=False)]]
        elif len(members) <= MAX_GRAPHS and all(_votes_on_all(m, last) for m in members):
            chains = [[Pick(c), *_pooled(m)] for m, c in zip(members, columns, strict=True)]
    return [[*before, *chain] for chain in chains], tuple(weights)


def _steps(estimator: Any) -> Chain:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    *before, last = (step for _, step in estimator.steps if step not in (None, "passthrough"))
    return [*before, *_steps(last)]


def _pooled(member: Any) -> Chain:
    *before, last = _steps(member)
    return [*before, _as_trees(last, pooled=True)]


def _as_trees(last: Any, pooled: bool) -> Any:
    if isinstance(last, _FORESTS):
        return Trees(last.estimators_, None, pooled)
    return Trees([last], None, pooled) if isinstance(last, _TREES) else last


def _votes_on_all(member: Any, bag: Any) -> bool:
    if not is_classifier(bag):
        return True
    return hasattr(member, "predict_proba") and len(member.classes_) == len(bag.classes_)


def export(chain: Chain, inputs: list[tuple[str, int, bool]], precision: str) -> bytes:
    """`inputs` holds each one's name, its width, and whether it is text."""
    number = data_types.DoubleTensorType if precision != "single" else data_types.FloatTensorType
    types = [
        (name, (data_types.StringTensorType if text else number)([None, width]))
        for name, width, text in inputs
    ]
    *before, last = chain
    if precision == "mixed":
        chain = [*before, CastTransformer(dtype=np.float32), last]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they concern trials whose result is checked anyway
        proto = skl2onnx.convert_sklearn(
            Pipeline([(f"step{at}", step) for at, step in enumerate(chain)]),
            "demur",
            types,
            target_opset=_OPSETS,
            custom_conversion_functions=CONVERSIONS,
            options={id(last): {"zipmap": False}} if is_classifier(last) else None,
        )
    return bytes(proto.SerializeToString())
