"""Take a scikit-learn estimator apart into the members whose votes give a row its variance."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from demur.core.conversion.boosters.libraries import library_of, read_booster
from demur.core.conversion.boosters.to_onnx import Boosted, register_nested_booster
from demur.core.conversion.boosters.trees import no_probabilities
from demur.core.conversion.operators import Pick, Trees
from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS
from demur.core.errors import OptionError

_TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)

Chain = list[Any]  # the steps of one graph: any transformers, and then the step that answers


class Members(NamedTuple):
    """An estimator's members, ready to export. A chain of trees can hold many members."""

    chains: list[Chain]
    weights: tuple[float, ...] = ()  # one for each member; empty if they have none


def members_of(estimator: Any, X: Any) -> Members:
    """Split a fitted estimator into chains of steps, each of which becomes one graph.

    The members are a forest's trees, or the estimators in a vote or a bag. Anything else is one
    member. Every chain begins with the estimator's transformers. `X` is rows that it takes.
    """
    *transformers, last_step = steps_of(estimator)
    if isinstance(last_step, VotingClassifier | VotingRegressor):
        members = _members_of_vote(last_step)
    elif isinstance(last_step, BaggingClassifier | BaggingRegressor):
        members = _members_of_bag(last_step)
    else:
        members = Members([[_replace_trees(last_step, pooled=False)]])
    chains = [_replace_booster([*transformers, *chain], X) for chain in members.chains]
    return Members(chains, members.weights)


def steps_of(estimator: Any) -> Chain:
    """Return the steps that an estimator applies, looking inside searches and pipelines."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in steps_of(step)] or [estimator]


def _members_of_vote(vote: Any) -> Members:
    """Return the members of a voting estimator, without those that are dropped or weigh nothing."""
    all_weights = [1] * len(vote.estimators) if vote.weights is None else vote.weights
    fitted_weights = [
        float(weight)
        for (_, member), weight in zip(vote.estimators, all_weights, strict=True)
        if member != "drop"
    ]
    chains = []
    weights = []
    for member, weight in zip(vote.estimators_, fitted_weights, strict=True):
        if weight != 0:
            chains.append(_as_one_member(member))
            weights.append(weight)
    return Members(chains, tuple(weights))


def _members_of_bag(bag: Any) -> Members:
    """Return the members of a bagging estimator, each reading the columns it was trained on.

    The whole bag is one member if it has too many for a graph each, or if they cannot vote alone.
    """
    members = bag.estimators_
    if all(isinstance(member, _TREES) for member in members):
        return Members([[Trees(members, bag.estimators_features_, pooled=False)]])
    if len(members) > MAX_GRAPHS or not all(_can_vote_alone(member, bag) for member in members):
        return Members([[bag]])
    chains = [
        [Pick(columns), *_as_one_member(member)]
        for member, columns in zip(members, bag.estimators_features_, strict=True)
    ]
    return Members(chains)


def _can_vote_alone(member: Any, bag: Any) -> bool:
    """Say whether a bag's member gives a value, or else a probability for every class."""
    if not is_classifier(bag):
        return True
    return hasattr(member, "predict_proba") and len(member.classes_) == len(bag.classes_)


def _as_one_member(estimator: Any) -> Chain:
    """Return the chain of an estimator that casts a single vote, even if it is a forest."""
    *transformers, last_step = steps_of(estimator)
    return [*transformers, _replace_trees(last_step, pooled=True)]


def _replace_trees(step: Any, pooled: bool) -> Any:
    """Return a forest or a tree as a `Trees` step, and any other step unchanged.

    If `pooled`, a forest's trees are averaged into one vote.
    """
    if isinstance(step, FORESTS):
        return Trees(step.estimators_, None, pooled)
    if isinstance(step, _TREES):
        return Trees([step], None, pooled)
    return step


def _replace_booster(chain: Chain, X: Any) -> Chain:
    """Return the chain with a `Boosted` step in place of a booster at its end, if it has one.

    Boosters that are nested inside the last step are registered with skl2onnx instead. `X` is rows
    that the chain takes. They are transformed to see in what form the booster gets its input.
    """
    *transformers, last_step = chain
    library = library_of(last_step)
    if library is None:
        for parameter in last_step.get_params().values():
            if library_of(parameter):
                register_nested_booster(type(parameter))
        return chain
    for step in transformers:
        X = np.asarray(X)[:, step.columns] if isinstance(step, Pick) else step.transform(X)
    booster = read_booster(last_step, X)
    if is_classifier(last_step) and booster.link not in ("logistic", "softmax"):
        raise no_probabilities(library, booster.objective)
    if transformers and booster.categories:
        raise OptionError(
            "ONNX cannot carry a column of the type category through a pipeline's steps. Give the "
            "frame straight to the booster, or encode the column with OrdinalEncoder and name it "
            "in the booster's feature_types or categorical_feature."
        )
    if library == "xgboost" and issparse(X):  # it takes the zeros of a sparse matrix as missing
        booster = replace(booster, missing_values=(*booster.missing_values, 0.0))
    return [*transformers, Boosted(booster, is_classifier(last_step))]
