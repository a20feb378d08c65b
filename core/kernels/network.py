"""A feed-forward network's outputs and gradient.

`sizes` lists the widths from input to output. `weights` is flat: each hidden layer as
[inputs, units] and then its biases; the output layer as [outputs, inputs] and then its biases.
`units` is scratch space for every layer's activity, [rows, width] after [rows, width].
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import exp, kernel, matrix, vector
from demur.core.kernels.products import matmul, matmul_transposed

RELU, TANH, LOGISTIC = range(3)
ACTIVATIONS = ("relu", "tanh", "logistic")

# Softmax with log loss; squared error of linear outputs; squared error of logistic ones (eq. 7).
LOG_LOSS, SQUARED, LOGISTIC_SQUARED, POISSON = range(4)
LARGEST_LOG = 12.0  # keeps a log link's slopes finite

_ONE, _TWO = np.float32(1), np.float32(2)


@kernel
def logistic(x: np.float32) -> np.float32:
    small = exp(-abs(x))
    return np.float32((_ONE if x > 0 else small) / (_ONE + small))


@kernel
def activate(values: Floats, activation: int) -> None:
    """In place. ReLU is left to `matmul`."""
    if activation == TANH:
        for i in range(len(values)):
            values[i] = _TWO * logistic(_TWO * values[i]) - _ONE
    elif activation == LOGISTIC:
        for i in range(len(values)):
            values[i] = logistic(values[i])


@kernel
def through_activation(deltas: Floats, values: Floats, activation: int) -> None:
    """Turn derivatives by a unit's value into derivatives by its input, in place."""
    if activation == RELU:
        for i in range(len(deltas)):
            deltas[i] = deltas[i] if values[i] > 0 else np.float32(0)
    elif activation == TANH:
        for i in range(len(deltas)):
            deltas[i] *= _ONE - values[i] * values[i]
    else:
        for i in range(len(deltas)):
            deltas[i] *= values[i] * (_ONE - values[i])


@kernel
def forward(
    x: Floats, weights: Floats, sizes: Ints, activation: int, units: Floats, out: Floats
) -> None:
    """Write the output layer's scores, before any softmax, to `out`."""
    rows, at, used = len(x), 0, 0
    floor = 0.0 if activation == RELU else -np.inf
    for layer in range(1, len(sizes) - 1):
        before, width = sizes[layer - 1], sizes[layer]
        hidden = matrix(units, used, rows, width)
        bias = vector(weights, at + before * width, width)
        matmul(x, matrix(weights, at, before, width), bias, hidden, floor)
        activate(vector(units, used, rows * width), activation)
        x, at, used = hidden, at + (before + 1) * width, used + rows * width
    before, width = sizes[-2], sizes[-1]
    bias = vector(weights, at + before * width, width)
    matmul_transposed(x, matrix(weights, at, width, before), bias, out)


@kernel
def loss_slopes(scores: Floats, targets: Floats, row_weights: Floats, loss: int) -> None:
    """Replace each score by the derivative of the weighted, summed loss."""
    rows, width = scores.shape
    flat = vector(scores, 0, rows * width)
    if loss == LOG_LOSS:
        for i in range(rows):
            top = scores[i, 0]
            for k in range(1, width):
                top = max(top, scores[i, k])
            for k in range(width):
                scores[i, k] -= top
        for i in range(len(flat)):
            flat[i] = exp(flat[i])
    elif loss == LOGISTIC_SQUARED:
        activate(flat, LOGISTIC)
    for i in range(rows):
        total = np.float32(0)
        for k in range(width):
            total += scores[i, k]
        for k in range(width):
            value = scores[i, k]
            if loss == LOG_LOSS:
                slope = value / total - targets[i, k]
            elif loss == SQUARED:
                slope = _TWO * (value - targets[i, k])
            elif loss == POISSON:
                slope = exp(min(value, np.float32(LARGEST_LOG))) - targets[i, k]
            else:
                slope = _TWO * (value - targets[i, k]) * value * (_ONE - value)
            scores[i, k] = slope * row_weights[i]


@kernel
def backward(
    x: Floats,
    slopes: Floats,
    weights: Floats,
    sizes: Ints,
    activation: int,
    units: Floats,
    scratch: Floats,
    gradient: Floats,
) -> None:
    """Back-propagate `slopes` [rows, outputs] through the activity that `forward` left in `units`.

    `scratch` needs `backward_space` values.
    """
    rows, last = len(x), len(sizes) - 1
    at, used, free = len(weights), 0, 0
    for layer in range(1, last):
        used += rows * sizes[layer]
    no_bias, delta = vector(weights, 0, 0), slopes
    for layer in range(last, 0, -1):
        before, width = sizes[layer - 1], sizes[layer]
        at -= (before + 1) * width
        used -= rows * before
        below = matrix(units, used, rows, before) if layer > 1 else x
        if layer == last:
            matmul(delta.T, below, no_bias, matrix(gradient, at, width, before), -np.inf)
        else:
            matmul(below.T, delta, no_bias, matrix(gradient, at, before, width), -np.inf)
        ones = matrix(scratch, len(scratch) - rows, 1, rows)
        for i in range(rows):
            ones[0, i] = 1
        matmul(ones, delta, no_bias, matrix(gradient, at + before * width, 1, width), -np.inf)
        if layer == 1:
            break
        downward = matrix(weights, at, width, before)
        if layer < last:
            upward, downward = (
                matrix(weights, at, before, width),
                matrix(scratch, free, width, before),
            )
            free += before * width
            for j in range(width):
                for i in range(before):
                    downward[j, i] = upward[i, j]
        lower = matrix(scratch, free, rows, before)
        matmul(delta, downward, no_bias, lower, -np.inf)
        count = rows * before
        through_activation(vector(lower, 0, count), vector(below, 0, count), activation)
        delta, free = lower, free + count


def backward_space(sizes: Ints, rows: int) -> int:
    hidden = sizes[1:-1]
    return int(rows * (hidden.sum() + 1) + (hidden[:-1] * hidden[1:]).sum())


def count_weights(sizes: Ints) -> int:
    wide = sizes.astype(np.int64)
    return int(((wide[:-1] + 1) * wide[1:]).sum())
