"""Take a scikit-learn estimator apart into its members, and write those as ONNX."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS
from demur.core.errors import MissingExtraError, OptionError

try:
    import skl2onnx
    from skl2onnx.common import data_types
    from skl2onnx.sklapi import CastTransformer
except ImportError as error:
    raise MissingExtraError("from_sklearn", "onnx") from error

from scipy.sparse import issparse
from sklearn import ensemble as kinds
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from demur.core.conversion.boosters import library_of, read_booster
from demur.core.conversion.boosting import Boosted, register
from demur.core.conversion.imputers import CONVERSIONS, PARSERS, SHAPES
from demur.core.conversion.operators import Pick, Trees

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
# skl2onnx writes the first for a vectoriser's default pattern, which means the second.
_ASCII_WORDS, _WORDS = b"[a-zA-Z0-9_]+", rb"[\pL\pN_][\pL\pN_]+"
_OPSETS = {"": 18, "ai.onnx.ml": 3}

# They concern trials whose result is checked anyway.
warnings.filterwarnings("ignore", module=r"skl2onnx\.")

Chain = list[Any]  # transformers, then what answers


def members_of(estimator: Any, X: Any) -> tuple[list[Chain], tuple[float, ...]]:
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
    return [_with_booster([*before, *chain], X) for chain in chains], tuple(weights)


def _with_booster(chain: Chain, X: Any) -> Chain:
    *before, last = chain
    if not library_of(last):
        for part in last.get_params().values():
            if library_of(part):
                register(type(part))
        return chain
    for step in before:
        X = np.asarray(X)[:, step.columns] if isinstance(step, Pick) else step.transform(X)
    booster = read_booster(last, X)
    if before and booster.categories:
        raise OptionError(
            "ONNX cannot carry a column of the type category through a pipeline's steps. Give the "
            "frame straight to the booster, or encode the column with OrdinalEncoder and name it "
            "in the booster's feature_types or categorical_feature."
        )
    if issparse(X) and library_of(last) == "xgboost":  # which reads the absent zeros as gaps
        booster = replace(booster, gaps=(*booster.gaps, 0.0))
    return [*before, Boosted(booster, is_classifier(last))]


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
    *before, last = chain
    coded = last.booster.categories if isinstance(last, Boosted) else {}
    if coded and len(inputs) == 1 < inputs[0][1]:
        raise ValueError("Categories need one input for each column.")
    types = [
        (name, (data_types.StringTensorType if text or j in coded else number)([None, width]))
        for j, (name, width, text) in enumerate(inputs)
    ]
    if precision == "mixed" and not isinstance(last, Boosted):
        chain = [*before, CastTransformer(dtype=np.float32), last]
    # ONNX's own scaler multiplies by a reciprocal, which rounds otherwise than a division.
    options: dict[Any, Any] = {StandardScaler: {"div": "div"}} if precision == "single" else {}
    options |= {id(last): {"zipmap": False}} if is_classifier(last) else {}
    proto = skl2onnx.convert_sklearn(
        Pipeline([(f"step{at}", step) for at, step in enumerate(chain)]),
        "demur",
        types,
        target_opset=_OPSETS,
        custom_conversion_functions=CONVERSIONS,
        custom_shape_calculators=SHAPES,
        custom_parsers=PARSERS,
        options=options,
    )
    for attribute in (one for node in proto.graph.node for one in node.attribute):
        if attribute.name == "tokenexp" and attribute.s == _ASCII_WORDS:
            attribute.s = _WORDS
    return bytes(proto.SerializeToString())
