"""Bias, variance and noise, and how they change with training time.

They are defined in sections 2 and 3.1 of the paper.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors

from demur.core.analysis.members import Extrapolation, extrapolate, outcome_matrix
from demur.core.arrays import Floats
from demur.core.data.encoding import encode
from demur.core.encoders.embedder import Embedder
from demur.core.ensembles.program import Source
from demur.core.ensembles.steps import apply_steps
from demur.core.ensembles.trained import Trained
from demur.core.errors import InputError, OptionError
from demur.core.model import Model, model_of
from demur.core.training.votes import linked


class Decomposition(NamedTuple):
    """The four parts of one network's expected squared or Brier loss. They sum to it."""

    noise: float  # the scatter of the outcomes about their true mean
    bias: float  # squared
    data_variance: float  # from the resampling of the training rows
    weight_variance: float  # from the initial weights


def network_answers(fitted: Any, X: Any) -> Floats:
    """Return every network's probabilities or value, as [members, restarts, rows, outputs].

    `fitted` is an estimator or a model whose first ensemble was trained by demur.
    """
    model = model_of(fitted)
    ensemble = _first_ensemble(model)
    cells, shared_features = _cells_and_features(model, X)
    scores = []
    for member in ensemble.members:
        member_features = apply_steps(member.steps, cells, shared_features)
        scores.append([apply_steps(restart, cells, member_features) for restart in member.restarts])
    # `linked` takes the outputs on the first axis.
    scores_by_output = np.moveaxis(np.array(scores), -1, 0)
    votes = linked(scores_by_output, ensemble.link, ensemble.inverse_temperature)
    answers = np.moveaxis(votes, 0, -1)[..., model.target.locate(ensemble.target)]
    return np.asarray(answers.astype(np.float64) * ensemble.target.spread + ensemble.target.mean)


def decompose(fitted: Any, X: Any, y: Any, truth: Any = None) -> Decomposition:
    """Split one network's loss on fresh rows into noise, bias and two kinds of variance.

    The restarts of a member show the variance from initial weights, and the members that from data.

    Parameters
    ----------
    fitted : fitted demur estimator or Model
        An ensemble with two or more members, each with two or more restarts.
    X, y
        Fresh rows and their labels.
    truth : array of shape (n_rows, n_outputs), optional
        E[y | x], where it is known. Without it the noise is taken from the differences between
        nearest neighbours, which overstates it where rows are sparse.
    """
    model = model_of(fitted)
    answers = network_answers(model, X)
    members, restarts, rows, _ = answers.shape
    if min(members, restarts, rows) < 2:
        raise OptionError("Decomposing needs n_members, n_restarts and rows of 2 or more each.")
    outcomes = outcome_matrix(model.target, model.target.encode(y, rows))

    within_members = answers.var(axis=1, ddof=1).mean(axis=0).sum() / rows
    between_members = answers.mean(axis=1).var(axis=0, ddof=1).sum() / rows
    # A member's mean still holds some of its restarts' variance.
    data_variance = max(between_members - within_members / restarts, 0)
    total_variance = between_members + within_members * (1 - 1 / restarts)

    ensemble_loss = np.square(answers.mean(axis=(0, 1)) - outcomes).sum() / rows
    loss_of_infinite_ensemble = max(ensemble_loss - between_members / members, 0)
    noise = min(_noise(model, X, outcomes, truth), loss_of_infinite_ensemble)
    return Decomposition(
        noise=float(noise),
        bias=float(loss_of_infinite_ensemble - noise),
        data_variance=float(data_variance),
        weight_variance=float(total_variance - data_variance),
    )


def training_curve(
    estimator: Any,
    X: Any,
    y: Any,
    epochs: Sequence[float],
    X_test: Any = None,
    y_test: Any = None,
    **fit_options: Any,
) -> list[Extrapolation]:
    """Fit a clone of `estimator` for each number of `epochs`, and return each one's 1/Q law.

    The laws are measured on the test rows, or else out of bag. `fit_options` go to `fit`.
    """
    laws = []
    for count in epochs:
        fitted = clone(estimator).set_params(epochs=count).fit(X, y, **fit_options)
        laws.append(extrapolate(fitted, X_test, y_test))
    return laws


def _noise(model: Model, X: Any, outcomes: Floats, truth: Any) -> float:
    """Return the mean squared distance of `outcomes` [rows, outputs] from their true means.

    Without `truth`, it is half the squared distance from the outcome of the nearest other row.
    """
    rows = len(outcomes)
    if truth is None:
        _, features = _cells_and_features(model, X)
        _, neighbours = NearestNeighbors(n_neighbors=1).fit(features).kneighbors()
        return float(np.square(outcomes - outcomes[neighbours[:, 0]]).sum() / rows / 2)
    if np.size(truth) != outcomes.size:
        raise InputError(f"truth needs the shape {outcomes.shape}, not {np.shape(truth)}.")
    return float(np.square(outcomes - np.reshape(truth, outcomes.shape)).sum() / rows)


def _first_ensemble(model: Model) -> Trained:
    """Return the ensemble of the first rank, which must have members of its own."""
    ensemble = model.ensembles[model.policy.order[0]]
    if not isinstance(ensemble, Trained):
        raise OptionError("This needs one trained ensemble, such as an EnsembleClassifier.")
    return ensemble


def _cells_and_features(model: Model, X: Any) -> tuple[Floats, Floats]:
    """Return the cells that the first ensemble reads of the rows, and its features of them."""
    ensemble = _first_ensemble(model)
    source = Source(model.schema, ensemble.schema, ensemble.view)
    cells = source.read(encode(model.schema, X), Embedder(model.predictor.encoders_by_digest))
    cells = np.ascontiguousarray(cells, np.float64)
    return cells, apply_steps(ensemble.steps, cells)
