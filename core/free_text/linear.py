"""The linear model on terms: ridge regression for values, and a squared-hinge SVM for classes.

One model is fitted for each fold, without that fold's rows, and all of them in one pass.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.terms import FEWEST_GROUPS
from demur.core.kernels import words as kernels
from demur.core.kernels.jit import generator_state
from demur.core.tasks import Classification, Target

# The search starts in the middle, and goes one way for as long as that pays.
_FIRST_PENALTY = 3.0
_WEAKER_PENALTIES = (1.0, 0.3, 0.1)
_STRONGER_PENALTIES = (10.0, 30.0, 100.0)
_EPOCHS = 6  # few, since the scores are only features, and several penalties are tried


class _Trial(NamedTuple):
    """The folds' models under one penalty."""

    penalty: float
    merit: float  # how well their held-out scores follow the targets
    weights: Floats  # [terms, folds, scores]


def score_targets(target: Target, y: Array) -> Floats:
    """Return what the scores are trained towards, as [rows, scores].

    That is the standardised value, or 1 for a row's class and -1 for each other class. Two classes
    need only the score of the second.
    """
    targets = target.matrix(y)
    if not isinstance(target, Classification):
        return targets
    if target.outputs == 2:
        targets = targets[:, 1:]
    return 2 * targets - 1


def best_weights(
    data: TrainingSet, x: sparse.csr_array, fold_of_row: Ints, rng: np.random.Generator
) -> Floats:
    """Return the weights [terms, folds, scores] whose held-out scores fit the outcomes best.

    `x` [rows, terms] has the TF-IDF of the training rows.
    """
    targets = score_targets(data.target, data.y)
    trains_on = fold_of_row[:, None] != np.arange(fold_of_row.max() + 1)
    hinge = isinstance(data.target, Classification)

    def trial(penalty: float, gains: Floats | None = None) -> _Trial:
        """Fit the folds' models, and measure them on the rows that they left out."""
        slack = np.asarray(penalty / data.weights, np.float32)
        weights = fit_linear(x, targets, slack, trains_on, hinge, rng, gains)[:-1]  # drop the bias
        scores = held_out_scores(x, weights, fold_of_row)
        scores -= scores.mean(axis=0)  # members rescale the scores, so only their pattern counts
        merit = float(np.vdot(scores, targets) / (np.linalg.norm(scores) + 1e-12))
        return _Trial(penalty, merit, weights)

    best = trial(_FIRST_PENALTY)
    for penalties in (_WEAKER_PENALTIES, _STRONGER_PENALTIES):
        for penalty in penalties:
            candidate = trial(penalty)
            if candidate.merit <= best.merit:
                break
            best = candidate
        if best.penalty != _FIRST_PENALTY:
            break
    if data.target.outputs == 2 and x.nnz:
        candidate = trial(best.penalty, _naive_bayes_gains(x, data.y, trains_on))
        if candidate.merit > best.merit:
            best = candidate
    return best.weights


def _naive_bayes_gains(x: sparse.csr_array, y: Ints, trains_on: Flags) -> Floats:
    """Return by how much to divide each term's penalty in each fold, as [terms, folds].

    As in NB-SVM, a term that is much commoner in one of the two classes is penalised less. The
    gains average 1, when each is weighted by its term's sum of squares in `x` [rows, terms].
    """
    has_term = (x != 0).astype(np.float32).T
    log_frequencies = []
    for label in (0, 1):
        smoothed_counts = has_term @ (trains_on & (y == label)[:, None]) + 1
        log_frequencies.append(np.log(smoothed_counts / smoothed_counts.sum(axis=0)))
    gains = np.square(np.abs(log_frequencies[0] - log_frequencies[1]) + 1)
    squares = x.power(2).sum(axis=0)
    return np.ascontiguousarray(gains / (squares @ gains / squares.sum()), np.float32)


def fit_linear(
    x: sparse.csr_array,
    targets: Floats,
    slack: Floats,
    trains_on: Flags,
    hinge: bool,
    rng: np.random.Generator,
    gains: Floats | None = None,
    epochs: int = _EPOCHS,
) -> Floats:
    """Fit a model for each fold, and return weights [terms + 1, folds, scores], the bias last.

    `x` is [rows, terms], `targets` is [rows, scores], and `trains_on` [rows, folds] says which rows
    each fold learns from. `slack` [rows] is the penalty divided by each row's weight, and `gains`
    [terms, folds] divides each term's penalty. The loss is the squared hinge if `hinge`, and
    otherwise the squared error.
    """
    rows, score_count = targets.shape
    fold_count = trains_on.shape[1]
    lanes = fold_count * score_count  # the kernel fits each score of each fold in a lane
    if gains is None:
        gains = np.ones((1, lanes), np.float32)
    weights = np.zeros((x.shape[1] + 1, lanes), np.float32)
    kernels.descend_dual(
        x.indptr.astype(np.int64),
        x.indices.astype(np.int32, copy=False),
        x.data,
        np.tile(targets, fold_count).astype(np.float32),
        slack,
        np.repeat(trains_on, score_count, axis=1),
        gains,
        hinge,
        epochs,
        generator_state(rng),
        np.arange(rows),  # the order of the rows, which the kernel shuffles
        np.zeros((rows, lanes), np.float32),  # the dual variables
        np.empty(lanes, np.float32),  # this and the next are scratch space
        np.empty(lanes, np.float32),
        weights,
    )
    return weights.reshape(-1, fold_count, score_count)


def held_out_scores(x: sparse.csr_array, weights: Floats, fold_of_row: Ints) -> Floats:
    """Return each row's scores [rows, scores], by the `weights` of the fold that left it out.

    `weights` is [terms, folds, scores]. Terms are ignored if they would have been too rare for the
    vocabulary without the row itself, as they would be for a new row.
    """
    _, fold_count, score_count = weights.shape
    is_common = np.bincount(x.indices, minlength=x.shape[1]) > FEWEST_GROUPS
    weights = weights * is_common[:, None, None]
    scores = np.empty((len(fold_of_row), score_count))
    for fold in range(fold_count):
        held_out = fold_of_row == fold
        scores[held_out] = x[held_out] @ np.ascontiguousarray(weights[:, fold])
    return scores
