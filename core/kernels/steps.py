"""The loops behind an ensemble's steps. Each maps x [rows, inputs] to out [rows, outputs]."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import exp, kernel, summing, vector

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
def curves(x: Floats, knots: Floats, values: Floats, out: Floats) -> None:
    for j in range(x.shape[1]):
        for i in range(len(x)):
            low, span = 0, knots.shape[1] - 1
            while span > 1:
                half = span >> 1
                low += half * (knots[j, np.uint32(low + half)] <= x[i, j])
                span -= half
            left, right = np.uint32(low), np.uint32(low + 1)
            width = max(knots[j, right] - knots[j, left], np.float32(1e-20))
            along = min(max((x[i, j] - knots[j, left]) / width, np.float32(0)), np.float32(1))
            out[i, j] = values[j, left] + along * (values[j, right] - values[j, left])


@kernel
def ramps(x: Floats, source: Ints, shape: Floats, out: Floats) -> None:
    for i in range(len(x)):
        for j in range(len(source)):
            value = x[i, np.uint32(source[j])] * shape[0, j] + shape[1, j]
            out[i, j] = min(max(value, shape[2, j]), shape[3, j])


@summing
def _squared_length(row: Floats) -> np.float32:
    total = np.float32(0)
    for j in range(len(row)):
        total += row[j] * row[j]
    return total


@kernel
def similarities(x: Floats, gamma: np.float32, laplace: bool, out: Floats) -> None:
    """`out` arrives holding |landmark|^2 - 2 x.landmark."""
    for i in range(len(x)):
        norm = _squared_length(vector(x, i * x.shape[1], x.shape[1]))
        row = vector(out, i * out.shape[1], out.shape[1])
        for j in range(len(row)):
            squared = max(row[j] + norm, np.float32(0))
            # The offset rounds off the cusp at a landmark, where float32 distances are all noise.
            distance = np.sqrt(squared + np.float32(1e-3)) if laplace else squared
            row[j] = exp(-gamma * distance)
