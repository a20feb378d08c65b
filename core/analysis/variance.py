"""Bias, variance and noise (section 2), and how they change with training time (section 3.1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors

from demur.core.analysis.members import Extrapolation, extrapolate, outcome_matrix
from demur.core.arrays import Floats
from demur.core.data.encoding import encode
from demur.core.ensembles.program import Source
from demur.core.ensembles.steps import apply_steps
from demur.core.ensembles.trained import Trained
from demur.core.errors import InputError, OptionError
from demur.core.model import model_of
from demur.core.training.votes import linked


class Decomposition(NamedTuple):
    """Shares of one network's expected squared or Brier loss. They sum to it."""

    noise: float
    bias: float  # squared
    data_variance: float
    weight_variance: float


def network_answers(fitted: Any, X: Any) -> Floats:
    """Every network's probabilities or value: [members, restarts, rows, outputs]."""
    model, ensemble = model_of(fitted), _single(fitted)
    cells, shared = _features(fitted, X)
    scores = []
    for member in ensemble.members:
        own = apply_steps(member.steps, cells, shared)
        scores.append([apply_steps(chain, cells, own) for chain in member.restarts])
    values = linked(
        np.moveaxis(np.array(scores), -1, 0), ensemble.link, ensemble.inverse_temperature
    )
    answers = np.moveaxis(values, 0, -1)[..., model.target.locate(ensemble.target)]
    return np.asarray(answers.astype(np.float64) * ensemble.target.spread + ensemble.target.mean)


def decompose(fitted: Any, X: Any, y: Any, truth: Any = None) -> Decomposition:
    """On fresh rows. Restarts give the variance from initial weights, and replicas that from data.

    `truth` is E[y | x], where it is known. Without it the noise is taken from the differences
    between nearest neighbours, which overstates it where rows are sparse.
    """
    answers, target = network_answers(fitted, X), model_of(fitted).target
    members, restarts, rows, outputs = answers.shape
    if min(members, restarts, rows) < 2:
        raise OptionError("Decomposing needs n_members, n_restarts and rows of 2 or more each.")
    outcomes = outcome_matrix(target, target.encode(y, rows))
    within = answers.var(axis=1, ddof=1).mean(axis=0).sum() / rows
    between = answers.mean(axis=1).var(axis=0, ddof=1).sum() / rows
    floor = np.square(answers.mean(axis=(0, 1)) - outcomes).sum() / rows - between / members
    if truth is None:
        finder = NearestNeighbors(n_neighbors=1).fit(_features(fitted, X)[1])
        noise = np.square(outcomes - outcomes[finder.kneighbors()[1][:, 0]]).sum() / rows / 2
    elif np.size(truth) == rows * outputs:
        noise = np.square(outcomes - np.reshape(truth, (rows, outputs))).sum() / rows
    else:
        raise InputError(f"truth needs the shape {(rows, outputs)}, not {np.shape(truth)}.")
    noise, from_data = min(noise, max(floor, 0)), max(between - within / restarts, 0)
    from_weights = between + within * (1 - 1 / restarts) - from_data
    return Decomposition(*map(float, (noise, max(floor - noise, 0), from_data, from_weights)))


def training_curve(
    estimator: Any,
    X: Any,
    y: Any,
    epochs: Sequence[float],
    X_test: Any = None,
    y_test: Any = None,
    **fitting: Any,
) -> list[Extrapolation]:
    """For each training time, the loss at any ensemble size: on the test rows, or out of bag."""
    fits = (clone(estimator).set_params(epochs=time).fit(X, y, **fitting) for time in epochs)
    return [extrapolate(fitted, X_test, y_test) for fitted in fits]


def _single(fitted: Any) -> Trained:
    model = model_of(fitted)
    ensemble = model.ensembles[model.policy.order[0]]
    if not isinstance(ensemble, Trained):
        raise OptionError("This needs one trained ensemble, such as an EnsembleClassifier.")
    return ensemble


def _features(fitted: Any, X: Any) -> tuple[Floats, Floats]:
    """The cells that the ensemble reads, and its representation of them."""
    schema, ensemble = model_of(fitted).schema, _single(fitted)
    cells = Source(schema, ensemble.schema, ensemble.view).read(encode(schema, X))
    cells = np.ascontiguousarray(cells, np.float64)
    return cells, apply_steps(ensemble.steps, cells)
