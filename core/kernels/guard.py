"""The novelty guard's loop."""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import elementwise, kernel, log, matrix, vector
from demur.core.kernels.products import matmul, matmul_transposed, squared_length

LOW, HIGH, SMALLEST, CATEGORIES = range(4)  # rows of `limits`
LOGGED, CENTRE, SCALE, OWN, BELOW, ABOVE = range(6)  # rows of `scaling`
CLIP = 3.0
_TILE = 16  # rows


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
def _standardise(row: Floats, joint: Ints, scaling: Floats, values: Floats, out: Floats) -> None:
    count = len(joint)
    logged, centre = vector(scaling, LOGGED * count, count), vector(scaling, CENTRE * count, count)
    scale = vector(scaling, SCALE * count, count)
    for j in range(count):
        values[j] = row[np.uint32(joint[j])]
    for j in range(count):
        value = values[j]
        positive = log(value) if value > 0 else np.nan
        out[j] = ((positive if logged[j] else value) - centre[j]) * scale[j]


@kernel
def _compare(
    cells: Floats, joint: Ints, scaling: Floats, axes: Floats, values: Floats, work: Floats
) -> tuple[Floats, Floats]:
    """For a tile of rows: each joint column's value less what the others predict, and the distance.

    That is the squared Mahalanobis distance, |z|^2 less the squares along `axes`. It is 0 if a
    value is missing, since any stand-in would break the correlations.
    """
    rows, count, size = len(cells), len(joint), len(cells) * len(joint)
    surprises, z = matrix(work, 0, rows, count), matrix(work, size, rows, count)
    fitted, along = matrix(work, 2 * size, rows, count), matrix(work, 3 * size, rows, len(axes))
    distances, zeros = (
        vector(work, 3 * size + along.size, rows),
        vector(work, 3 * size + along.size + rows, len(axes)),
    )
    for i in range(rows):
        own = vector(surprises, i * count, count)
        _standardise(vector(cells, i * cells.shape[1], cells.shape[1]), joint, scaling, values, own)
    for j in range(size):
        work[size + j] = 0 if np.isnan(work[j]) else min(max(work[j], -CLIP), CLIP)
    for k in range(len(axes)):
        zeros[k] = 0
    matmul_transposed(z, axes, zeros, along)
    matmul(along, axes, vector(work, 0, 0), fitted, -np.inf)
    weights = vector(scaling, OWN * count, count)
    for i in range(rows):
        own, clipped = vector(surprises, i * count, count), vector(z, i * count, count)
        predicted, whole = vector(fitted, i * count, count), not np.isnan(squared_length(own))
        along_axes = squared_length(vector(along, i * len(axes), len(axes)))
        distances[i] = squared_length(clipped) - along_axes if whole else 0
        for j in range(count):
            own[j] -= (predicted[j] - weights[j] * clipped[j]) / (1 - weights[j])
    return surprises, distances


@kernel
def inspect(
    cells: Floats,
    limits: Floats,
    joint: Ints,
    scaling: Floats,
    axes: Floats,
    most_blanks: int,
    most_distance: float,
    values: Floats,
    work: Floats,
    surprises: Floats,
    distances: Floats,
    unfamiliar: Flags,
) -> None:
    """Fill `unfamiliar`, and if they have rows, `surprises` [rows, joint] and `distances`.

    `values` and `work` are scratch space, as `scratch` makes it.
    """
    width, count = cells.shape[1], len(joint)
    low, high = vector(limits, LOW * width, width), vector(limits, HIGH * width, width)
    smallest = vector(limits, SMALLEST * width, width)
    known = vector(limits, CATEGORIES * width, width)
    below, above = vector(scaling, BELOW * count, count), vector(scaling, ABOVE * count, count)
    for first in range(0, len(cells), _TILE):
        tile = matrix(cells, first * width, min(_TILE, len(cells) - first), width)
        off, apart = _compare(tile, joint, scaling, axes, values, work)
        for i in range(len(tile)):
            row, own = vector(tile, i * width, width), vector(off, i * count, count)
            far = missing = unseen = 0
            for j in range(width):
                value = row[j]
                far += out_of_range(value, low[j], high[j], smallest[j])
                missing += np.isnan(value)
                unseen += (known[j] >= 0) & ((value < 0) | (value >= known[j]))
            for j in range(count):
                far += (own[j] < below[j]) | (own[j] > above[j])
            blank = missing == width or missing + unseen > most_blanks
            unfamiliar[first + i] = far > 0 or blank or apart[i] > most_distance
            if len(distances):
                distances[first + i] = apart[i]
                for j in range(count):
                    surprises[first + i, j] = own[j]


def scratch(rows: int, axes: Floats) -> tuple[Floats, Floats]:
    components, count = axes.shape
    each = 3 * count + 2 * components + 1
    return np.empty(count), np.empty(min(rows, _TILE) * each, np.float32)


@elementwise
def out_of_range(value: Any, low: Any, high: Any, smallest: Any) -> Any:
    return (value < low) | (value > high) | ((value > 0) & (value < smallest))
