"""Simple-recurrent (Elman) hidden units, unrolled within one row's lags.

A window slides along the row, oldest lag first. At each position the hidden layer reads the window
and its own last activity, so `sizes` is [window + units, units, outputs], and the weights are laid
out as in `kernels.network`. `history` is flat scratch space. It has what the layer read, as
[positions, rows, window + units], and then its last activity, as [rows, units].
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel, matrix, vector
from demur.core.kernels.network import forward, through_activation
from demur.core.kernels.products import matmul


def history_space(sizes: Ints, lags: int) -> int:
    """Return how many values `history` needs for each row."""
    inputs, units = int(sizes[0]), int(sizes[1])
    window = inputs - units
    positions = lags - window + 1
    return positions * inputs + units


@kernel
def unroll(
    x: Floats, weights: Floats, sizes: Ints, activation: int, history: Floats, out: Floats
) -> None:
    """Slide the network along `x` [rows, lags], and leave its last scores in `out` [rows, outputs].

    The hidden units start at zero.
    """
    rows = len(x)
    inputs, units = sizes[0], sizes[1]
    window = inputs - units
    positions = x.shape[1] - window + 1
    hidden = vector(history, positions * rows * inputs, rows * units)
    for position in range(positions):
        layer_input = matrix(history, position * rows * inputs, rows, inputs)
        for i in range(rows):
            for j in range(window):
                layer_input[i, j] = x[i, position + j]
            for j in range(units):
                layer_input[i, window + j] = hidden[i * units + j] if position else np.float32(0)
        forward(layer_input, weights, sizes, activation, hidden, out)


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
    """Back-propagate `slopes` [rows, outputs] through every position, and fill `gradient`.

    `history` must be as `unroll` left it for `x`, and is partly overwritten. `scratch` needs
    `unrolled_space` values.
    """
    rows = len(x)
    inputs, units, outputs = sizes[0], sizes[1], sizes[2]
    window = inputs - units
    output_start = (inputs + 1) * units  # where the output layer's weights begin
    no_bias = vector(weights, 0, 0)
    positions = x.shape[1] - window + 1
    hidden = matrix(history, positions * rows * inputs, rows, units)
    all_deltas = matrix(scratch, 0, positions * rows, units)
    ones = matrix(scratch, all_deltas.size, 1, positions * rows)  # a product with it sums rows
    for i in range(positions * rows):
        ones[0, i] = 1
    feedback = matrix(scratch, all_deltas.size + ones.size, units, units)  # transposed
    for j in range(units):
        for k in range(units):
            feedback[k, j] = weights[(window + j) * units + k]

    # The output layer counts only at the last position.
    matmul(slopes.T, hidden, no_bias, matrix(gradient, output_start, outputs, units), -np.inf)
    bias_gradient = matrix(gradient, output_start + outputs * units, 1, outputs)
    matmul(matrix(ones, 0, 1, rows), slopes, no_bias, bias_gradient, -np.inf)

    later_deltas = slopes
    downward = matrix(weights, output_start, outputs, units)
    for position in range(positions - 1, -1, -1):
        deltas = matrix(all_deltas, position * rows * units, rows, units)
        matmul(later_deltas, downward, no_bias, deltas, -np.inf)
        size = deltas.size
        through_activation(vector(deltas, 0, size), vector(hidden, 0, size), activation)
        # What the layer read of itself here is its activity at the position before.
        for i in range(rows):
            for j in range(units):
                hidden[i, j] = history[(position * rows + i) * inputs + window + j]
        later_deltas = deltas
        downward = feedback

    # The hidden layer's gradient is a sum over all positions and rows.
    all_inputs = matrix(history, 0, positions * rows, inputs)
    matmul(all_inputs.T, all_deltas, no_bias, matrix(gradient, 0, inputs, units), -np.inf)
    matmul(ones, all_deltas, no_bias, matrix(gradient, inputs * units, 1, units), -np.inf)


def unrolled_space(sizes: Ints, lags: int, rows: int) -> int:
    """Return the size of `back_through_time`'s scratch: deltas, ones, and the feedback weights."""
    units = int(sizes[1])
    return lags * rows * (units + 1) + units * units
