"""The novelty guard's loop, which finds rows that are unlike those of training.

Each column is checked alone, against `limits` [4, columns]. The continuous columns, whose positions
are in `joint`, are also checked together. `scaling` [6, joint] standardises them. `axes`
[components, joint] has their principal axes, scaled so that the inverse of their covariance is
proportional to I - axes.T @ axes. A column's *surprise* is its standardised value less what the
other joint columns predict for it.
"""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import elementwise, kernel, log, matrix, vector
from demur.core.kernels.products import matmul, matmul_transposed, squared_length
from demur.core.kernels.word_cells import word_code

# The rows of `limits`.
LOW = 0  # the lowest familiar value
HIGH = 1  # the highest familiar value
SMALLEST = 2  # the smallest familiar value above zero
CATEGORIES = 3  # the number of known categories; negative where they are not counted

IGNORED = -2.0  # in the row CATEGORIES, it marks a column that is never a blank

# The rows of `scaling`.
LOGGED = 0  # 1 if the column's logarithm is used
CENTRE = 1
SCALE = 2  # one over the standard deviation
LEVERAGE = 3  # the diagonal of axes.T @ axes: a column's part in its own fitted value
BELOW = 4  # the lowest familiar surprise
ABOVE = 5  # the highest familiar surprise

CLIP = 3.0  # standard deviations; keeps one wild value from dominating the joint check
_TILE = 16  # rows that are compared at once, so that they share the reading of `axes`
_LARGEST_CELL = 1e100  # leaves room to square a value and sum the squares in float64


@kernel
def first_infinite(cells: Floats) -> int:
    """Return the flat position of the first value that is too large to work with, or -1."""
    values = vector(cells, 0, cells.size)
    any_too_large = False
    for i in range(len(values)):  # without an early exit, this usual pass vectorises
        any_too_large |= abs(values[i]) > _LARGEST_CELL
    if any_too_large:
        for i in range(len(values)):
            if abs(values[i]) > _LARGEST_CELL:
                return i
    return -1


@kernel
def _standardise(row: Floats, joint: Ints, scaling: Floats, gathered: Floats, out: Floats) -> None:
    """Fill `out` [joint] with a row's standardised joint columns.

    A logged column that is not positive gives NaN. The values are first copied to the scratch
    space `gathered` [joint], so that the second loop vectorises.
    """
    count = len(joint)
    logged = vector(scaling, LOGGED * count, count)
    centre = vector(scaling, CENTRE * count, count)
    scale = vector(scaling, SCALE * count, count)
    for j in range(count):
        gathered[j] = row[np.uint32(joint[j])]
    for j in range(count):
        value = gathered[j]
        logarithm = log(value) if value > 0 else np.nan
        out[j] = ((logarithm if logged[j] else value) - centre[j]) * scale[j]


@kernel
def _compare_jointly(
    cells: Floats, joint: Ints, scaling: Floats, axes: Floats, gathered: Floats, work: Floats
) -> tuple[Floats, Floats]:
    """Return the surprises [rows, joint] and distances [rows] of a tile, as views into `work`.

    The distance is the squared Mahalanobis distance of the standardised, clipped row: its squared
    length less its squares along `axes`. It is 0 if a value is missing, since any stand-in would
    break the correlations.
    """
    rows, count, components = len(cells), len(joint), len(axes)
    size = rows * count
    surprises = matrix(work, 0, rows, count)
    clipped = matrix(work, size, rows, count)
    fitted = matrix(work, 2 * size, rows, count)
    projections = matrix(work, 3 * size, rows, components)
    distances = vector(work, 3 * size + projections.size, rows)
    zero_bias = vector(work, 3 * size + projections.size + rows, components)

    # The surprises start as the standardised values. The flat loop copies them to `clipped`.
    for i in range(rows):
        row = vector(cells, i * cells.shape[1], cells.shape[1])
        _standardise(row, joint, scaling, gathered, vector(surprises, i * count, count))
    for j in range(size):
        work[size + j] = 0 if np.isnan(work[j]) else min(max(work[j], -CLIP), CLIP)

    for k in range(components):
        zero_bias[k] = 0
    no_bias = vector(work, 0, 0)
    matmul_transposed(clipped, axes, zero_bias, projections)
    matmul(projections, axes, no_bias, fitted, -np.inf)

    leverage = vector(scaling, LEVERAGE * count, count)
    for i in range(rows):
        row_surprises = vector(surprises, i * count, count)
        row_clipped = vector(clipped, i * count, count)
        row_fitted = vector(fitted, i * count, count)
        is_complete = not np.isnan(squared_length(row_surprises))
        along_axes = squared_length(vector(projections, i * components, components))
        distances[i] = squared_length(row_clipped) - along_axes if is_complete else 0
        for j in range(count):
            # Taking out a column's part in its own fit leaves what the others predict for it.
            row_surprises[j] -= (row_fitted[j] - leverage[j] * row_clipped[j]) / (1 - leverage[j])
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
    gathered: Floats,
    work: Floats,
    surprises: Floats,
    distances: Floats,
    unfamiliar: Flags,
) -> None:
    """Fill `unfamiliar` [rows] with the guard's verdict on each row of `cells` [rows, columns].

    A row is unfamiliar if a value or a surprise is out of range, if it is empty, if more than
    `most_blanks` of its cells are missing or unseen categories, or if its distance is above
    `most_distance`. `surprises` [rows, joint] and `distances` [rows] are filled too, unless they
    have no rows. `gathered` and `work` are the two arrays from `scratch`.
    """
    width = cells.shape[1]
    count = len(joint)
    low = vector(limits, LOW * width, width)
    high = vector(limits, HIGH * width, width)
    smallest = vector(limits, SMALLEST * width, width)
    categories = vector(limits, CATEGORIES * width, width)
    below = vector(scaling, BELOW * count, count)
    above = vector(scaling, ABOVE * count, count)
    for first in range(0, len(cells), _TILE):
        tile = matrix(cells, first * width, min(_TILE, len(cells) - first), width)
        tile_surprises, tile_distances = _compare_jointly(
            tile, joint, scaling, axes, gathered, work
        )
        for i in range(len(tile)):
            row = vector(tile, i * width, width)
            row_surprises = vector(tile_surprises, i * count, count)
            outliers = missing = unseen = counted = 0
            for j in range(width):
                value = row[j]
                outliers += out_of_range(value, low[j], high[j], smallest[j])
                is_counted = categories[j] != IGNORED
                counted += is_counted
                missing += is_counted & np.isnan(value) & (word_code(value) == 0)
                unseen += (categories[j] >= 0) & ((value < 0) | (value >= categories[j]))
            for j in range(count):
                outliers += (row_surprises[j] < below[j]) | (row_surprises[j] > above[j])
            too_blank = missing == counted or missing + unseen > most_blanks
            unfamiliar[first + i] = outliers > 0 or too_blank or tile_distances[i] > most_distance
            if len(distances):
                distances[first + i] = tile_distances[i]
                for j in range(count):
                    surprises[first + i, j] = row_surprises[j]


def scratch(rows: int, axes: Floats) -> tuple[Floats, Floats]:
    """Allocate the arrays `gathered` and `work` that `inspect` needs for so many rows."""
    components, count = axes.shape
    work_per_row = 3 * count + 2 * components + 1  # as `_compare_jointly` divides it up
    return np.empty(count), np.empty(min(rows, _TILE) * work_per_row, np.float32)


@elementwise
def out_of_range(value: Any, low: Any, high: Any, smallest: Any) -> Any:
    """Say whether a value is outside [low, high], or between 0 and `smallest`. NaN is neither."""
    return (value < low) | (value > high) | ((value > 0) & (value < smallest))
