"""Building blocks of representations that mix the features: components and similarities.

Each function takes the training rows in some representation, and appends steps to it.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from demur.core.arrays import Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Affine, Similarities
from demur.core.representations.base import Represented
from demur.core.representations.landmarks import draw_landmarks
from demur.core.representations.singular import leading_axes

_SAMPLED_ROWS = 5000  # fits that need no labels look at so many, which bounds their time
_POWER_ITERATIONS = 3  # of the randomised SVD; the components need not be exact
_SPHERING_FLOOR = 0.02  # of the mean spread; added to each, so that sphering cannot blow up noise
_LEAST_COMPONENT_SPREAD = 1e-6  # so that constant features can be sphered
_LEAST_OVERALL_SPREAD = 1e-3  # so that they can be scaled

_MOST_LANDMARKS = 640  # serving pays for each one
_LANDMARKS_BEYOND_ROWS = 32  # landmarks are not the rows, so a small table gets some more
_MOST_COMPARED_FEATURES = 256  # wider rows are reduced to so many components, to save time
_LEAST_SQUARED_DISTANCE = 1e-3  # so that identical rows give a finite gamma

_RANK_TOLERANCE = 2e-6  # of the largest eigenvalue; a smaller one is only float32 rounding
_LEAST_EIGENVALUE = 1e-12  # so that identical rows span no axis
_FEATURES_PER_ROW_TO_ROTATE = 2  # narrower features would gain too little from `row_span`


def sample_rows(features: Floats, rng: Generator) -> Floats:
    """Return `features` [rows, features], or a random sample of its rows if they are many."""
    if len(features) <= _SAMPLED_ROWS:
        return features
    return rng.choice(features, _SAMPLED_ROWS, replace=False)


def principal(source: Represented, rng: Generator, count: int, sphering: float) -> Represented:
    """Project the features on up to `count` of their leading principal components.

    Each component is divided by its spread to the power `sphering`, so 0 keeps their relative sizes
    and 1 makes them about equal. Their mean variance is then scaled to 1.
    """
    sample = sample_rows(source.features, rng)
    centre = sample.mean(axis=0)
    count = min(count, *sample.shape)
    singular_values, axes = leading_axes(sample - centre, count, _POWER_ITERATIONS, rng)
    spread = singular_values / len(sample) ** 0.5
    scale = (spread + _SPHERING_FLOOR * spread.mean() + _LEAST_COMPONENT_SPREAD) ** -sphering
    overall_spread = np.sqrt(np.mean(np.square(scale * spread)))
    scale /= max(overall_spread, _LEAST_OVERALL_SPREAD)
    weights = np.ascontiguousarray(axes.T * scale, np.float32)
    return source.then(Affine(weights, -centre @ weights))


def similarities(
    data: TrainingSet,
    source: Represented,
    rng: Generator,
    form: Literal["gaussian", "laplace"],
    reach: float,
    most_landmarks: int = _MOST_LANDMARKS,
) -> Represented:
    """Replace the features by their similarities to landmarks that are drawn near the rows.

    A similarity falls to 1/e at `reach` times the typical distance between two rows.
    """
    if source.features.shape[1] > _MOST_COMPARED_FEATURES:
        source = principal(source, rng, _MOST_COMPARED_FEATURES, sphering=0.0)
    rows = rng.permutation(len(data))[:_SAMPLED_ROWS]
    sample = source.features[rows]
    count = min(most_landmarks, len(data) + _LANDMARKS_BEYOND_ROWS)
    landmarks = draw_landmarks(sample, data.groups[rows], count, rng)

    # The mean squared distance between two rows is twice the summed variance.
    typical_squared_distance = max(2 * float(sample.var(axis=0).sum()), _LEAST_SQUARED_DISTANCE)
    squared_reach = typical_squared_distance * reach**2
    gamma = 1 / squared_reach if form == "gaussian" else 1 / squared_reach**0.5
    return source.then(Similarities(landmarks, gamma, form))


def nystroem(source: Represented) -> Represented:
    """Turn the result of `similarities` into centred Nystroem features.

    The dot product of two rows' features approximates the similarity between those rows, up to a
    factor. So ridge regression on them is kernel ridge regression.
    """
    step = source.steps[-1]
    assert isinstance(step, Similarities)
    between_landmarks = step.apply(step.landmarks).astype(np.float64)
    eigenvalues, axes = np.linalg.eigh(between_landmarks)
    significant = eigenvalues > _RANK_TOLERANCE * eigenvalues[-1]
    weights = axes[:, significant] * np.sqrt(significant.sum() / eigenvalues[significant])
    weights = np.ascontiguousarray(weights, np.float32)
    return source.then(Affine(weights, -source.features.mean(axis=0) @ weights))


def row_span(source: Represented) -> Represented:
    """Rotate features that far outnumber the rows onto the axes that the rows span.

    Ridge regression then finds the same fit, and sooner. Narrower features are returned unchanged.
    """
    rows, width = source.features.shape
    if width <= _FEATURES_PER_ROW_TO_ROTATE * rows:
        return source
    centre = source.features.mean(axis=0)
    centred = source.features - centre
    eigenvalues, row_vectors = np.linalg.eigh(centred @ centred.T)
    significant = eigenvalues > max(_RANK_TOLERANCE * eigenvalues[-1], _LEAST_EIGENVALUE)
    if not significant.any():
        return source
    singular_values = np.sqrt(eigenvalues[significant])
    row_vectors = row_vectors[:, significant]
    weights = centred.T @ (row_vectors / singular_values)
    step = Affine(weights, -centre @ weights)
    # The decomposition already holds the rotated training rows, so the step need not be run.
    features = np.ascontiguousarray(row_vectors * singular_values)
    return replace(source, features=features, steps=(*source.steps, step))
