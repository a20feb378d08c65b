"""The novelty guard's loop."""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import kernel, summing, vector

LOW, HIGH, SMALLEST, CATEGORIES = range(4)  # rows of `limits`
CENTRE, SCALE = range(2)  # rows of `scaling`
FAR, GAPS, UNSEEN, DISTANCE = range(4)  # columns of `measures`
CLIP = 3.0


@kernel
def first_infinite(cells: Floats) -> int:
    """The flat position of the first value too large to work with, or -1."""
    flat = vector(cells, 0, cells.size)
    found = False
    for i in range(len(flat)):
        found |= abs(flat[i]) > 1e100
    for i in range(len(flat) if found else 0):
        if abs(flat[i]) > 1e100:
            return i
    return -1


@kernel
def out_of_range(value: Any, low: Any, high: Any, smallest: Any) -> Any:
    return (value < low) | (value > high) | ((value > 0) & (value < smallest))


@summing
def inspect(
    cells: Floats,
    limits: Floats,
    joint: Ints,
    scaling: Floats,
    axes: Floats,
    most_blanks: int,
    most_distance: float,
    measures: Floats,
    unfamiliar: Flags,
) -> None:
    """Fill `measures` (cells out of range, gaps, unseen categories, distance) and `unfamiliar`.

    The distance is Mahalanobis', squared: |z|^2 less the squares along `axes`, on the clipped
    `joint` columns. It is 0 if one of those has a gap, since a stand-in would break their
    correlations.
    """
    width = cells.shape[1]
    z = np.empty(len(joint), np.float32)
    low, high = vector(limits, LOW * width, width), vector(limits, HIGH * width, width)
    smallest, known = (
        vector(limits, SMALLEST * width, width),
        vector(limits, CATEGORIES * width, width),
    )
    for i in range(len(cells)):
        row = vector(cells, i * width, width)
        far = gaps = unseen = 0
        for j in range(width):
            value = row[j]
            far += out_of_range(value, low[j], high[j], smallest[j])
            gaps += np.isnan(value)
            unseen += (known[j] >= 0) & ((value < 0) | (value >= known[j]))
        distance = np.float32(0)
        for j in range(len(joint)):
            value = (row[np.uint32(joint[j])] - scaling[CENTRE, j]) * scaling[SCALE, j]
            z[j] = CLIP if value > CLIP else -CLIP if value < -CLIP else value
            distance += z[j] * z[j]
        for k in range(len(axes)):
            along, axis = np.float32(0), vector(axes, k * len(z), len(z))
            for j in range(len(z)):
                along += z[j] * axis[j]
            distance -= along * along
        measures[i, FAR], measures[i, GAPS], measures[i, UNSEEN] = far, gaps, unseen
        measures[i, DISTANCE] = 0 if np.isnan(distance) else distance
        blank = gaps == width or gaps + unseen > most_blanks
        unfamiliar[i] = far > 0 or blank or distance > most_distance
