"""A feed-forward network's outputs and gradient, in float32.

`sizes` lists the layers' widths from input to output. `weights` is flat: each hidden layer as
[inputs, units] and then its biases; the output layer as [outputs, inputs] and then its biases.
`activity` is flat scratch space for what the hidden layers put out, [rows, units] after
[rows, units].
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import exp, kernel, matrix, vector
from demur.core.kernels.products import matmul, matmul_transposed

# An activation's code is the position of its name.
ACTIVATIONS = ("relu", "tanh", "logistic")
RELU, TANH, LOGISTIC = range(3)

# The losses.
LOG_LOSS = 0  # of the softmax of the scores
SQUARED = 1  # of the scores themselves
LOGISTIC_SQUARED = 2  # of the logistic of each score (eq. 7)
POISSON = 3  # of the exponential of the score

_LARGEST_LOG = 12.0  # keeps the slopes of the Poisson loss finite

# A plain 1 or 2 would make numba compute in float64.
_ONE = np.float32(1)
_TWO = np.float32(2)


@kernel
def logistic(x: np.float32) -> np.float32:
    """Return 1 / (1 + e ** -x), in a form that cannot overflow."""
    small = exp(-abs(x))
    return np.float32((_ONE if x > 0 else small) / (_ONE + small))


@kernel
def activate(values: Floats, activation: int) -> None:
    """Apply an activation to a vector in place. ReLU is skipped, since `matmul` applies it."""
    if activation == TANH:
        for i in range(len(values)):
            values[i] = _TWO * logistic(_TWO * values[i]) - _ONE
    elif activation == LOGISTIC:
        for i in range(len(values)):
            values[i] = logistic(values[i])


@kernel
def through_activation(deltas: Floats, values: Floats, activation: int) -> None:
    """Turn derivatives by the units' `values` into derivatives by their inputs, in place."""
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
    x: Floats, weights: Floats, sizes: Ints, activation: int, activity: Floats, out: Floats
) -> None:
    """Run the network on `x` [rows, inputs], and write its scores to `out` [rows, outputs].

    The scores come before any softmax. The hidden layers' values stay in `activity`.
    """
    rows = len(x)
    layer_input = x
    weights_start = 0
    activity_start = 0
    floor = 0.0 if activation == RELU else -np.inf
    for layer in range(1, len(sizes) - 1):
        inputs, units = sizes[layer - 1], sizes[layer]
        hidden = matrix(activity, activity_start, rows, units)
        bias = vector(weights, weights_start + inputs * units, units)
        matmul(layer_input, matrix(weights, weights_start, inputs, units), bias, hidden, floor)
        activate(vector(activity, activity_start, rows * units), activation)
        layer_input = hidden
        weights_start += (inputs + 1) * units
        activity_start += rows * units
    inputs, outputs = sizes[-2], sizes[-1]
    bias = vector(weights, weights_start + inputs * outputs, outputs)
    matmul_transposed(layer_input, matrix(weights, weights_start, outputs, inputs), bias, out)


@kernel
def loss_slopes(scores: Floats, targets: Floats, row_weights: Floats, loss: int) -> None:
    """Replace each of `scores` [rows, outputs] by the derivative of the weighted, summed loss."""
    rows, outputs = scores.shape
    flat_scores = vector(scores, 0, rows * outputs)
    if loss == LOG_LOSS:
        for i in range(rows):
            top = scores[i, 0]
            for k in range(1, outputs):
                top = max(top, scores[i, k])
            for k in range(outputs):
                scores[i, k] -= top
        for i in range(len(flat_scores)):
            flat_scores[i] = exp(flat_scores[i])
    elif loss == LOGISTIC_SQUARED:
        activate(flat_scores, LOGISTIC)
    for i in range(rows):
        softmax_total = np.float32(0)
        for k in range(outputs):
            softmax_total += scores[i, k]
        for k in range(outputs):
            value = scores[i, k]
            if loss == LOG_LOSS:
                slope = value / softmax_total - targets[i, k]
            elif loss == SQUARED:
                slope = _TWO * (value - targets[i, k])
            elif loss == POISSON:
                slope = exp(min(value, np.float32(_LARGEST_LOG))) - targets[i, k]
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
    activity: Floats,
    scratch: Floats,
    gradient: Floats,
) -> None:
    """Back-propagate `slopes` [rows, outputs], and fill `gradient`, which is laid out as `weights`.

    `activity` must be as `forward` left it for `x`. `scratch` needs `backward_space` values.
    """
    rows = len(x)
    output_layer = len(sizes) - 1
    weights_start = len(weights)
    activity_start = 0
    scratch_used = 0
    for layer in range(1, output_layer):
        activity_start += rows * sizes[layer]
    no_bias = vector(weights, 0, 0)
    deltas = slopes  # [rows, units]: the derivatives by what the layer's units take in
    for layer in range(output_layer, 0, -1):
        inputs, units = sizes[layer - 1], sizes[layer]
        weights_start -= (inputs + 1) * units
        activity_start -= rows * inputs
        layer_input = matrix(activity, activity_start, rows, inputs) if layer > 1 else x

        if layer == output_layer:
            weight_gradient = matrix(gradient, weights_start, units, inputs)
            matmul(deltas.T, layer_input, no_bias, weight_gradient, -np.inf)
        else:
            weight_gradient = matrix(gradient, weights_start, inputs, units)
            matmul(layer_input.T, deltas, no_bias, weight_gradient, -np.inf)
        # A product with a row of ones sums the deltas over the rows.
        ones = matrix(scratch, len(scratch) - rows, 1, rows)
        for i in range(rows):
            ones[0, i] = 1
        bias_gradient = matrix(gradient, weights_start + inputs * units, 1, units)
        matmul(ones, deltas, no_bias, bias_gradient, -np.inf)
        if layer == 1:
            break

        # Going down needs the weights as [units, inputs], which only the output layer's are.
        downward = matrix(weights, weights_start, units, inputs)
        if layer < output_layer:
            upward = matrix(weights, weights_start, inputs, units)
            downward = matrix(scratch, scratch_used, units, inputs)
            scratch_used += inputs * units
            for j in range(units):
                for i in range(inputs):
                    downward[j, i] = upward[i, j]
        deltas_below = matrix(scratch, scratch_used, rows, inputs)
        matmul(deltas, downward, no_bias, deltas_below, -np.inf)
        size = rows * inputs
        through_activation(vector(deltas_below, 0, size), vector(layer_input, 0, size), activation)
        deltas = deltas_below
        scratch_used += size


def backward_space(sizes: Ints, rows: int) -> int:
    """Return the size of `backward`'s scratch: deltas, a row of ones, and transposed weights."""
    hidden = sizes[1:-1]
    return int(rows * (hidden.sum() + 1) + (hidden[:-1] * hidden[1:]).sum())


def count_weights(sizes: Ints) -> int:
    """Return the number of weights and biases in a network with layers of these widths."""
    widths = sizes.astype(np.int64)  # sizes from a file could overflow an int32
    return int(((widths[:-1] + 1) * widths[1:]).sum())
