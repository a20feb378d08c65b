"""The loops behind an ensemble's steps. Each fills `out`, which is float32 [rows, outputs].

A step reads the features `x`, float32 [rows, inputs], that the step before it made. Some read the
rows' `cells`, float64 [rows, columns], in which the ensemble's own columns start at `base`.
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import exp, kernel, vector
from demur.core.kernels.products import squared_length
from demur.core.kernels.word_cells import word_code

# The modes in which `design` makes a feature of a cell.
NUMBER = 0  # (cell - centre) x scale
MISSING = 1  # 1 if the cell is missing, else 0
EQUALS = 2  # scale if the cell equals centre, else 0
CYCLE = 3  # sin((cell - centre) x scale)
UNTIL = 4  # as NUMBER, but level from centre on
WORD = 5  # scale if the cell holds the word whose code is centre, else 0

_FAR = 1e6  # standard deviations; keeps float32 finite whatever the input
_SOFT_LIMIT = 3  # standard deviations; leaves most values of a standardised feature nearly as is
_LEAST_KNOT_GAP = 1e-20  # keeps equal knots from dividing by zero
_CUSP_OFFSET = 1e-3  # rounds off the cusp at a landmark, where float32 distances are all noise


@kernel
def design(
    cells: Floats, base: int, source: Ints, mode: Ints, centre: Floats, scale: Floats, out: Floats
) -> None:
    """Make each feature j from the column `source[j]`, by its `mode`, `centre` and `scale`.

    A missing cell gives 0 in every mode but MISSING. A word counts as missing, but in WORD.
    """
    for i in range(len(out)):
        row = vector(cells, i * cells.shape[1] + base, cells.shape[1] - base)
        for j in range(len(source)):
            cell = row[np.uint32(source[j])]
            if mode[j] == MISSING:
                value = 1.0 if np.isnan(cell) else 0.0
            elif np.isnan(cell):
                value = scale[j] if mode[j] == WORD and word_code(cell) == centre[j] else 0.0
            elif mode[j] == NUMBER:
                value = min(max((cell - centre[j]) * scale[j], -_FAR), _FAR)
            elif mode[j] == UNTIL:
                value = max(min(cell - centre[j], 0.0) * scale[j], -_FAR)
            elif mode[j] == EQUALS:
                value = scale[j] if cell == centre[j] else 0.0
            elif mode[j] == CYCLE:
                value = np.sin((cell - centre[j]) * scale[j])
            else:
                value = 0.0
            out[i, j] = value


@kernel
def encodings(
    x: Floats,
    already_copied: int,
    cells: Floats,
    base: int,
    source: Ints,
    starts: Ints,
    table: Floats,
    out: Floats,
) -> None:
    """Copy `x` to `out`, and append a number for the category in each `source` column.

    The numbers of column j are `table[starts[j] : starts[j + 1]]`, by the category's code. A
    missing or unseen category gets 0. The first `already_copied` features are in `out` already.
    """
    inputs = x.shape[1]
    for i in range(len(out)):
        for j in range(already_copied, inputs):
            out[i, j] = x[i, j]
        for j in range(len(source)):
            code = cells[i, base + source[j]]
            is_known = 0 <= code < starts[j + 1] - starts[j]
            out[i, inputs + j] = table[starts[j] + int(code)] if is_known else 0


@kernel
def soft_clip(x: Floats, out: Floats) -> None:
    """Compute x / sqrt(1 + (x / 3)^2), which is nearly x near zero and never beyond 3."""
    values = vector(x, 0, x.size)
    clipped = vector(out, 0, x.size)
    for i in range(len(values)):
        relative_square = values[i] * values[i] * np.float32(1 / (_SOFT_LIMIT * _SOFT_LIMIT))
        clipped[i] = values[i] / np.sqrt(np.float32(1) + relative_square)


@kernel
def curves(x: Floats, knots: Floats, values: Floats, spare: Floats, out: Floats) -> None:
    """Interpolate each feature j linearly, as `np.interp(x[:, j], knots[j], values[j])` does.

    It works a feature at a time, so that all rows are compared with a knot at once. `spare` is
    scratch space for five values a row.
    """
    rows = len(x)
    column = vector(spare, 0, rows)
    left_knots = vector(spare, rows, rows)
    right_knots = vector(spare, 2 * rows, rows)
    knots_passed = vector(spare, 3 * rows, rows)
    left_values = knots_passed  # each replaces the count that it was found by
    rises = vector(spare, 4 * rows, rows)
    for j in range(x.shape[1]):
        for i in range(rows):
            column[i] = x[i, j]
            knots_passed[i] = 0
        for k in range(1, knots.shape[1] - 1):
            knot = knots[j, k]
            for i in range(rows):
                knots_passed[i] += np.float32(1) if knot <= column[i] else np.float32(0)
        for i in range(rows):
            left = np.uint32(np.int32(knots_passed[i]))
            right = left + np.uint32(1)
            left_knots[i], right_knots[i] = knots[j, left], knots[j, right]
            left_values[i] = values[j, left]
            rises[i] = values[j, right] - values[j, left]
        for i in range(rows):
            gap = max(right_knots[i] - left_knots[i], np.float32(_LEAST_KNOT_GAP))
            fraction = min(max((column[i] - left_knots[i]) / gap, np.float32(0)), np.float32(1))
            column[i] = left_values[i] + fraction * rises[i]
        for i in range(rows):
            out[i, j] = column[i]


@kernel
def ramps(x: Floats, source: Ints, in_order: bool, shape: Floats, out: Floats) -> None:
    """Compute `clip(x[:, source] * scale + shift, low, high)`. Those are the rows of `shape`.

    `in_order` says that `source` is 0, 1, 2 and so on. If it is not, the features are picked in a
    pass of their own, so that the arithmetic vectorises.
    """
    outputs = len(source)
    scale = vector(shape, 0, outputs)
    shift = vector(shape, outputs, outputs)
    low = vector(shape, 2 * outputs, outputs)
    high = vector(shape, 3 * outputs, outputs)
    for i in range(len(x)):
        row = vector(x, i * x.shape[1], x.shape[1])
        out_row = vector(out, i * outputs, outputs)
        if in_order:
            for j in range(outputs):
                out_row[j] = min(max(row[j] * scale[j] + shift[j], low[j]), high[j])
        else:
            for j in range(outputs):
                out_row[j] = row[np.uint32(source[j])]
    if not in_order:
        for i in range(len(x)):
            out_row = vector(out, i * outputs, outputs)
            for j in range(outputs):
                out_row[j] = min(max(out_row[j] * scale[j] + shift[j], low[j]), high[j])


@kernel
def similarities(x: Floats, gamma: np.float32, laplace: bool, out: Floats) -> None:
    """Compute exp(-gamma x distance) from each row to each landmark.

    `out` [rows, landmarks] must arrive holding |landmark|^2 - 2 x.landmark, which a matrix product
    gives. The distance is Euclidean if `laplace`, and otherwise the square of that.
    """
    for i in range(len(x)):
        row_squares = squared_length(vector(x, i * x.shape[1], x.shape[1]))
        out_row = vector(out, i * out.shape[1], out.shape[1])
        for j in range(len(out_row)):
            squared = max(out_row[j] + row_squares, np.float32(0))
            distance = np.sqrt(squared + np.float32(_CUSP_OFFSET)) if laplace else squared
            out_row[j] = exp(-gamma * distance)


@kernel
def exponential(x: Floats, scale: np.float32, cap: np.float32, out: Floats) -> None:
    """Compute scale x (exp(min(x, cap)) - 1), which undoes a log link."""
    logarithms = vector(x, 0, x.size)
    values = vector(out, 0, x.size)
    for i in range(len(logarithms)):
        values[i] = scale * (exp(min(logarithms[i], cap)) - np.float32(1))
