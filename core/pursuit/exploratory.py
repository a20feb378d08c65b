"""Exploratory projection pursuit: sphere the rows, then climb an index from many starts."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.pursuit.projections import interest, principal_axes

_ROWS = 5000
_ROWS_PER_AXIS, _LEAST_AXES, _MOST_AXES = 10, 10, 100
_CLIMBS, _POLISHES = 40, 200
_SOFTENING = 0.35


class Projections(NamedTuple):
    centre: Floats  # [columns]
    weights: Floats  # [columns, components]; the projections are uncorrelated, with variance 1
    values: Floats  # [components], of the index


def pursue(x: Floats, count: int, index: str, starts: int, rng: np.random.Generator) -> Projections:
    """Up to `count` directions, each sought at right angles to those before it.

    Among too many axes, any sample has a projection that looks clustered. So the search keeps to
    as many principal axes as the rows can support.
    """
    x = (x if len(x) <= _ROWS else rng.choice(x, _ROWS, replace=False)).astype(np.float64)
    centre, scale = x.mean(axis=0), x.std(axis=0)
    scale[scale <= 1e-12 * np.abs(centre)] = np.inf
    standard = (x - centre) / scale
    most = max(count, int(np.clip(len(x) // _ROWS_PER_AXIS, _LEAST_AXES, _MOST_AXES)))
    axes, spread = principal_axes(standard, most)
    free, found, values = axes / spread, np.zeros((x.shape[1], 0)), np.zeros(0)
    for _ in range(min(count, len(spread))):
        direction, value = _best_direction(standard @ free, index, starts, rng)
        found, values = np.column_stack([found, free @ direction]), np.append(values, value)
        free = free @ np.linalg.svd(direction[:, None])[0][:, 1:]
    return Projections(centre, found / scale[:, None], values)


def _best_direction(
    sphered: Floats, index: str, starts: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    directions: Floats = rng.standard_normal((sphered.shape[1], starts))
    # A sigmoid makes BCM's peaks narrow. Shrunken rows soften it, so more starts find the slope.
    directions, _ = _climb(_SOFTENING * sphered, directions, index, _CLIMBS)
    directions, values = _climb(sphered, directions, index, _CLIMBS // 3)
    directions, values = _climb(sphered, directions[:, np.argsort(-values)[:4]], index, _POLISHES)
    return directions[:, values.argmax()], float(values.max())


def _climb(sphered: Floats, directions: Floats, index: str, steps: int) -> tuple[Floats, Floats]:
    """Gradient ascent on the unit sphere. Each column's stride grows for as long as it gains."""
    directions = directions / np.linalg.norm(directions, axis=0)
    values, slopes = interest(sphered @ directions, index)
    strides = np.full(len(values), 0.5)
    for _ in range(steps):
        uphill = sphered.T @ slopes
        uphill -= directions * (uphill * directions).sum(axis=0)
        trial = directions + strides * uphill / (np.linalg.norm(uphill, axis=0) + 1e-12)
        trial /= np.linalg.norm(trial, axis=0)
        reached, there = interest(sphered @ trial, index)
        gained = reached > values
        directions, slopes = np.where(gained, trial, directions), np.where(gained, there, slopes)
        values = np.maximum(values, reached)
        strides = np.minimum(strides * np.where(gained, 1.3, 0.5), 1)
        if strides.max() < 1e-4:
            break
    return directions, values
