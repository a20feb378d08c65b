"""The loops behind an ensemble's steps. Each maps x [rows, inputs] to out [rows, outputs]."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import exp, kernel, vector
from demur.core.kernels.products import squared_length

NUMBER, MISSING, EQUALS, CYCLE, UNTIL = range(5)
_FAR = 1e6  # standard deviations; keeps float32 finite whatever the input


@kernel
def design(
    cells: Floats, base: int, source: Ints, mode: Ints, centre: Floats, scale: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        row = vector(cells, i * cells.shape[1] + base, cells.shape[1] - base)
        for j in range(len(source)):
            cell = row[np.uint32(source[j])]
            if mode[j] == MISSING:
                value = 1.0 if np.isnan(cell) else 0.0
            elif np.isnan(cell):
                value = 0.0
            elif mode[j] == NUMBER:
                value = min(max((cell - centre[j]) * scale[j], -_FAR), _FAR)
            elif mode[j] == UNTIL:
                value = max(min(cell - centre[j], 0.0) * scale[j], -_FAR)
            elif mode[j] == EQUALS:
                value = scale[j] if cell == centre[j] else 0.0
            else:
                value = np.sin((cell - centre[j]) * scale[j])
            out[i, j] = value


@kernel
def encodings(
    x: Floats,
    first: int,
    cells: Floats,
    base: int,
    source: Ints,
    starts: Ints,
    table: Floats,
    out: Floats,
) -> None:
    width = x.shape[1]
    for i in range(len(out)):
        for j in range(first, width):
            out[i, j] = x[i, j]
        for j in range(len(source)):
            code = cells[i, base + source[j]]
            known = 0 <= code < starts[j + 1] - starts[j]
            out[i, width + j] = table[starts[j] + int(code)] if known else 0


@kernel
def soft_clip(x: Floats, out: Floats) -> None:
    source, target = vector(x, 0, x.size), vector(out, 0, x.size)
    for i in range(len(source)):
        target[i] = source[i] / np.sqrt(np.float32(1) + source[i] * source[i] * np.float32(1 / 9))


@kernel
def curves(x: Floats, knots: Floats, values: Floats, spare: Floats, out: Floats) -> None:
    """A feature at a time, so that every row is compared with one knot at once."""
    rows = len(x)
    column, lows, highs = (
        vector(spare, 0, rows),
        vector(spare, rows, rows),
        vector(spare, 2 * rows, rows),
    )
    passed, rises = vector(spare, 3 * rows, rows), vector(spare, 4 * rows, rows)
    for j in range(x.shape[1]):
        for i in range(rows):
            column[i], passed[i] = x[i, j], 0
        for k in range(1, knots.shape[1] - 1):
            knot = knots[j, k]
            for i in range(rows):
                passed[i] += np.float32(1) if knot <= column[i] else np.float32(0)
        for i in range(rows):
            left = np.uint32(np.int32(passed[i]))
            right = left + np.uint32(1)
            lows[i], highs[i], passed[i] = knots[j, left], knots[j, right], values[j, left]
            rises[i] = values[j, right] - values[j, left]
        for i in range(rows):
            along = (column[i] - lows[i]) / max(highs[i] - lows[i], np.float32(1e-20))
            column[i] = passed[i] + min(max(along, np.float32(0)), np.float32(1)) * rises[i]
        for i in range(rows):
            out[i, j] = column[i]


@kernel
def ramps(x: Floats, source: Ints, in_order: bool, shape: Floats, out: Floats) -> None:
    """Unless they stand `in_order`, the features are picked first, so that the rest vectorises."""
    width = len(source)
    scale, shift = vector(shape, 0, width), vector(shape, width, width)
    low, high = vector(shape, 2 * width, width), vector(shape, 3 * width, width)
    for i in range(len(x)):
        row, own = vector(x, i * x.shape[1], x.shape[1]), vector(out, i * width, width)
        if in_order:
            for j in range(width):
                own[j] = min(max(row[j] * scale[j] + shift[j], low[j]), high[j])
        else:
            for j in range(width):
                own[j] = row[np.uint32(source[j])]
    for i in range(0 if in_order else len(x)):
        own = vector(out, i * width, width)
        for j in range(width):
            own[j] = min(max(own[j] * scale[j] + shift[j], low[j]), high[j])


@kernel
def similarities(x: Floats, gamma: np.float32, laplace: bool, out: Floats) -> None:
    """`out` arrives holding |landmark|^2 - 2 x.landmark."""
    for i in range(len(x)):
        norm = squared_length(vector(x, i * x.shape[1], x.shape[1]))
        row = vector(out, i * out.shape[1], out.shape[1])
        for j in range(len(row)):
            squared = max(row[j] + norm, np.float32(0))
            # The offset rounds off the cusp at a landmark, where float32 distances are all noise.
            distance = np.sqrt(squared + np.float32(1e-3)) if laplace else squared
            row[j] = exp(-gamma * distance)


@kernel
def exponential(x: Floats, scale: np.float32, cap: np.float32, out: Floats) -> None:
    source, target = vector(x, 0, x.size), vector(out, 0, x.size)
    for i in range(len(source)):
        target[i] = scale * (exp(min(source[i], cap)) - np.float32(1))
