"""Exploratory projection pursuit: sphere the rows, then climb an index from many starts."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.pursuit.projections import interest, principal_axes

_MOST_ROWS = 5000  # a larger table is sampled, since every step reads all rows
_ROWS_PER_AXIS = 10  # with fewer, some projection of any sample looks clustered
_LEAST_AXES = 10  # even a small sample is searched along so many
_MOST_AXES = 100  # bounds the cost of a step
_CONSTANT_SPREAD = 1e-12  # of a column's mean; a spread below that is rounding error

# The search has three rounds.
_SOFTENING = 0.35  # shrinks the rows at first, since a sigmoid makes BCM's peaks hard to find
_SOFT_STEPS = 40  # bring every start near a peak
_RANKING_STEPS = 13  # on the true rows, so that the starts can be compared
_FINALISTS = 4  # only the best starts are worth a long climb
_FINAL_STEPS = 200  # take those to the top

# A stride is a step's length, on a sphere of radius 1.
_FIRST_STRIDE = 0.5  # a random start is far from any peak
_STRIDE_GROWTH = 1.3  # after a step that gained
_STRIDE_SHRINKAGE = 0.5  # after one that did not
_LEAST_STRIDE = 1e-4  # the climb has converged once all are shorter
_TINY_LENGTH = 1e-12  # keeps a zero gradient from dividing by zero


class Projections(NamedTuple):
    """Directions that were found. `(x - centre) @ weights` is uncorrelated, with variance 1."""

    centre: Floats  # [columns]
    weights: Floats  # [columns, components]
    values: Floats  # [components], of the index


def pursue(x: Floats, count: int, index: str, starts: int, rng: np.random.Generator) -> Projections:
    """Find up to `count` directions along which `x` [rows, columns] has a high index.

    Each is sought from so many random `starts`, at right angles to those before it. Among too many
    axes, any sample has a projection that looks clustered. So the search keeps to as many
    principal axes as the rows can support.
    """
    if len(x) > _MOST_ROWS:
        x = rng.choice(x, _MOST_ROWS, replace=False)
    x = x.astype(np.float64)
    centre, scale = x.mean(axis=0), x.std(axis=0)
    scale[scale <= _CONSTANT_SPREAD * np.abs(centre)] = np.inf  # such a column becomes zeros
    standardised = (x - centre) / scale
    supported_axes = int(np.clip(len(x) // _ROWS_PER_AXIS, _LEAST_AXES, _MOST_AXES))
    axes, spreads = principal_axes(standardised, max(count, supported_axes))

    sphering = axes / spreads  # maps the rows onto the directions that are still to be searched
    weights = np.zeros((x.shape[1], 0))
    values = np.zeros(0)
    for _ in range(min(count, len(spreads))):
        direction, value = _best_direction(standardised @ sphering, index, starts, rng)
        weights = np.column_stack([weights, sphering @ direction])
        values = np.append(values, value)
        at_right_angles = np.linalg.svd(direction[:, None])[0][:, 1:]
        sphering = sphering @ at_right_angles
    return Projections(centre, weights / scale[:, None], values)


def _best_direction(
    sphered: Floats, index: str, starts: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Return the unit vector with the highest index that any start reaches, and that index."""
    directions: Floats = rng.standard_normal((sphered.shape[1], starts))
    directions, _ = _climb(_SOFTENING * sphered, directions, index, _SOFT_STEPS)
    directions, values = _climb(sphered, directions, index, _RANKING_STEPS)
    finalists = directions[:, np.argsort(-values)[:_FINALISTS]]
    directions, values = _climb(sphered, finalists, index, _FINAL_STEPS)
    return directions[:, values.argmax()], float(values.max())


def _climb(sphered: Floats, directions: Floats, index: str, steps: int) -> tuple[Floats, Floats]:
    """Move each of `directions` [axes, starts] up the index's gradient, on the unit sphere.

    Return the new directions and their indices. Each has a stride of its own, and takes a step
    only if that gains.
    """
    directions = directions / np.linalg.norm(directions, axis=0)
    values, slopes = interest(sphered @ directions, index)
    strides = np.full(len(values), _FIRST_STRIDE)
    for _ in range(steps):
        uphill = sphered.T @ slopes
        uphill -= directions * (uphill * directions).sum(axis=0)  # the part along the sphere
        trials = directions + strides * uphill / (np.linalg.norm(uphill, axis=0) + _TINY_LENGTH)
        trials /= np.linalg.norm(trials, axis=0)
        trial_values, trial_slopes = interest(sphered @ trials, index)

        gained = trial_values > values
        directions = np.where(gained, trials, directions)
        slopes = np.where(gained, trial_slopes, slopes)
        values = np.maximum(values, trial_values)
        strides = np.minimum(strides * np.where(gained, _STRIDE_GROWTH, _STRIDE_SHRINKAGE), 1)
        if strides.max() < _LEAST_STRIDE:
            break
    return directions, values
