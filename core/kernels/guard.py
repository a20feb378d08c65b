"""The novelty guard's loop."""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import elementwise, kernel, summing, vector

LOW, HIGH, SMALLEST, CATEGORIES = range(4)  # rows of `limits`
LOGGED, CENTRE, SCALE, OWN, BELOW, ABOVE = range(6)  # rows of `scaling`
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


@summing
def _compare(row: Floats, joint: Ints, scaling: Floats, axes: Floats, work: Floats) -> float:
    """The row's squared Mahalanobis distance: |z|^2 less the squares along `axes`.

    `work[0]` gets each joint column's surprise: its value less what the others predict for it.
    The distance is 0 if one has a gap, since any stand-in would break their correlations.
    """
    count = len(joint)
    surprise, z = vector(work, 0, count), vector(work, count, count)
    fitted, distance, whole = vector(work, 2 * count, count), np.float32(0), True
    for j in range(count):
        value = row[np.uint32(joint[j])]
        if scaling[LOGGED, j]:
            value = np.log(value) if value > 0 else np.nan
        surprise[j] = (value - scaling[CENTRE, j]) * scaling[SCALE, j]
    for j in range(count):
        missing = np.isnan(surprise[j])
        z[j], fitted[j] = 0 if missing else min(max(surprise[j], -CLIP), CLIP), 0
        distance += z[j] * z[j]
        whole &= not missing
    for k in range(len(axes)):
        along, axis = np.float32(0), vector(axes, k * count, count)
        for j in range(count):
            along += z[j] * axis[j]
        for j in range(count):
            fitted[j] += along * axis[j]
        distance -= along * along
    for j in range(count):
        surprise[j] -= (fitted[j] - scaling[OWN, j] * z[j]) / (1 - scaling[OWN, j])
    return float(distance) if whole else 0.0


@kernel
def inspect(
    cells: Floats,
    limits: Floats,
    joint: Ints,
    scaling: Floats,
    axes: Floats,
    most_blanks: int,
    most_distance: float,
    work: Floats,
    surprises: Floats,
    distances: Floats,
    unfamiliar: Flags,
) -> None:
    """Fill `unfamiliar`, and if they have rows, `surprises` [rows, joint] and `distances`.

    `work` is scratch space: three float32 values for each joint column.
    """
    width = cells.shape[1]
    low, high = vector(limits, LOW * width, width), vector(limits, HIGH * width, width)
    smallest = vector(limits, SMALLEST * width, width)
    known = vector(limits, CATEGORIES * width, width)
    for i in range(len(cells)):
        row = vector(cells, i * width, width)
        far = missing = unseen = 0
        for j in range(width):
            value = row[j]
            far += out_of_range(value, low[j], high[j], smallest[j])
            missing += np.isnan(value)
            unseen += (known[j] >= 0) & ((value < 0) | (value >= known[j]))
        distance = _compare(row, joint, scaling, axes, work)
        for j in range(len(joint)):
            far += (work[j] < scaling[BELOW, j]) | (work[j] > scaling[ABOVE, j])
        blank = missing == width or missing + unseen > most_blanks
        unfamiliar[i] = far > 0 or blank or distance > most_distance
        if len(distances):
            distances[i] = distance
            for j in range(len(joint)):
                surprises[i, j] = work[j]


@elementwise
def out_of_range(value: Any, low: Any, high: Any, smallest: Any) -> Any:
    return (value < low) | (value > high) | ((value > 0) & (value < smallest))
