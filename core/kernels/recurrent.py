"""Simple-recurrent (Elman) hidden units, unrolled within one row's lags.

A window slides along the row, oldest lag first. At each place the hidden layer reads the window
and its own last activity, so `sizes` is [window + units, units, outputs], laid out as in
`kernels.network`. `history` keeps what the layer read at every place, and then its last activity.
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel, matrix, vector
from demur.core.kernels.network import forward, through_activation
from demur.core.kernels.products import matmul


def history_space(sizes: Ints, lags: int) -> int:
    """For each row."""
    reads, units = int(sizes[0]), int(sizes[1])
    return (lags - (reads - units) + 1) * reads + units


@kernel
def unroll(
    x: Floats, weights: Floats, sizes: Ints, activation: int, history: Floats, out: Floats
) -> None:
    rows, reads, units = len(x), sizes[0], sizes[1]
    window = reads - units
    places = x.shape[1] - window + 1
    hidden = vector(history, places * rows * reads, rows * units)
    for place in range(places):
        read = matrix(history, place * rows * reads, rows, reads)
        for i in range(rows):
            for j in range(window):
                read[i, j] = x[i, place + j]
            for j in range(units):
                read[i, window + j] = hidden[i * units + j] if place else np.float32(0)
        forward(read, weights, sizes, activation, hidden, out)


@kernel
def back_through_time(
    x: Floats,
    slopes: Floats,
    weights: Floats,
    sizes: Ints,
    activation: int,
    history: Floats,
    scratch: Floats,
    gradient: Floats,
) -> None:
    """As `network.backward`, using up `history`. `scratch` needs `unrolled_space` values."""
    rows, reads, units, outputs = len(x), sizes[0], sizes[1], sizes[2]
    window, top, no_bias = reads - units, (reads + 1) * units, vector(weights, 0, 0)
    places = x.shape[1] - window + 1
    hidden = matrix(history, places * rows * reads, rows, units)
    deltas = matrix(scratch, 0, places * rows, units)
    ones = matrix(scratch, deltas.size, 1, places * rows)
    for i in range(places * rows):
        ones[0, i] = 1
    context = matrix(scratch, deltas.size + ones.size, units, units)
    for j in range(units):
        for k in range(units):
            context[k, j] = weights[(window + j) * units + k]
    matmul(slopes.T, hidden, no_bias, matrix(gradient, top, outputs, units), -np.inf)
    biases = matrix(gradient, top + outputs * units, 1, outputs)
    matmul(matrix(ones, 0, 1, rows), slopes, no_bias, biases, -np.inf)
    above, downward = slopes, matrix(weights, top, outputs, units)
    for place in range(places - 1, -1, -1):
        delta = matrix(deltas, place * rows * units, rows, units)
        matmul(above, downward, no_bias, delta, -np.inf)
        through_activation(vector(delta, 0, delta.size), vector(hidden, 0, delta.size), activation)
        for i in range(rows):
            for j in range(units):
                hidden[i, j] = history[(place * rows + i) * reads + window + j]
        above, downward = delta, context
    every = matrix(history, 0, places * rows, reads)
    matmul(every.T, deltas, no_bias, matrix(gradient, 0, reads, units), -np.inf)
    matmul(ones, deltas, no_bias, matrix(gradient, reads * units, 1, units), -np.inf)


def unrolled_space(sizes: Ints, lags: int, rows: int) -> int:
    units = int(sizes[1])
    return lags * rows * (units + 1) + units * units
