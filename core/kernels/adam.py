"""Train one network from start to end. The speed comes from its staying in cache throughout."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.kernels.constraint import Constraint, add_penalty, fill_rows
from demur.core.kernels.jit import draw, kernel, matrix, summing, vector
from demur.core.kernels.network import backward, forward, loss_slopes
from demur.core.kernels.recurrent import back_through_time, unroll

_MOMENTUM, _SMOOTHING = 0.9, 0.99
_WARM_UP = 0.1


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    weight_decay: float
    column_decay: float
    activation: int
    loss: int


class Sample(NamedTuple):
    features: Floats  # [rows, inputs]
    targets: Floats  # [rows, outputs]
    row_weights: Floats  # [rows]
    replica: Ints  # the rows to train on, with repeats; shuffled in place
    noise: Floats  # [inputs], standard deviations
    pool: Floats  # standard normal values, read at random offsets


class Workspace(NamedTuple):
    x: Floats  # [batch, inputs]
    targets: Floats  # [batch, outputs]
    row_weights: Floats  # [batch]
    scores: Floats  # [batch, outputs]
    units: Floats
    scratch: Floats
    gradient: Floats
    mean: Floats
    square: Floats


@kernel
def _fill_batch(sample: Sample, space: Workspace, seen: int, state: Array) -> None:
    """The replica's next rows with fresh noise. Shuffling as we go gives each epoch a new order."""
    replica, (batch, inputs) = sample.replica, space.x.shape
    share = np.float32(1 / batch)
    place = seen % len(replica)
    for i in range(batch):
        other = place + draw(state, len(replica) - place)
        row = replica[other]
        replica[other], replica[place] = replica[place], row
        place = place + 1 if place + 1 < len(replica) else 0
        source = vector(sample.features, row * inputs, inputs)
        normal = vector(sample.pool, draw(state, len(sample.pool) - inputs), inputs)
        noisy = vector(space.x, i * inputs, inputs)
        for j in range(inputs):
            noisy[j] = source[j] + sample.noise[j] * normal[j]
        for k in range(space.targets.shape[1]):
            space.targets[i, k] = sample.targets[row, k]
        space.row_weights[i] = sample.row_weights[row] * share


@summing
def _update(weights: Floats, space: Workspace, size: float, keep: float) -> None:
    f = np.float32
    gradient, mean, square = space.gradient, space.mean, space.square
    for i in range(len(weights)):
        # The tiny terms keep idle units' state from decaying into slow denormal numbers.
        slope = gradient[i] + f(1e-15)
        mean[i] = f(_MOMENTUM) * mean[i] + f(1 - _MOMENTUM) * slope
        square[i] = f(_SMOOTHING) * square[i] + f(1 - _SMOOTHING) * slope * slope
        weights[i] = f(keep) * weights[i] - f(size) * mean[i] / (np.sqrt(square[i]) + f(1e-8))


@summing
def _shrink_columns(layer: Floats, amount: float) -> None:
    """Group lasso: pull all the weights of an input towards zero together."""
    for i in range(len(layer)):
        norm = np.float32(1e-12)
        for j in range(layer.shape[1]):
            norm += layer[i, j] * layer[i, j]
        keep = np.float32(max(0.01, 1 - amount / np.sqrt(norm / layer.shape[1])))
        for j in range(layer.shape[1]):
            layer[i, j] *= keep


@kernel
def descend(
    weights: Floats,
    sizes: Ints,
    sample: Sample,
    schedule: Schedule,
    space: Workspace,
    state: Array,
    constraint: Constraint | None,
    history: Floats | None,
) -> None:
    """AdamW in place. The learning rate rises for a tenth of the steps, then falls to zero.

    `history` makes the hidden layer recurrent. numba compiles no branch that a None rules out.
    """
    x, scores, activation, gradient = space.x, space.scores, schedule.activation, space.gradient
    momentum_left = smoothing_left = 1.0
    for step in range(schedule.steps):
        _fill_batch(sample, space, step * len(x), state)
        if history is None:
            forward(x, weights, sizes, activation, space.units, scores)
            loss_slopes(scores, space.targets, space.row_weights, schedule.loss)
            backward(x, scores, weights, sizes, activation, space.units, space.scratch, gradient)
        else:
            unroll(x, weights, sizes, activation, history, scores)
            loss_slopes(scores, space.targets, space.row_weights, schedule.loss)
            back_through_time(
                x, scores, weights, sizes, activation, history, space.scratch, gradient
            )
        if constraint is not None:
            fill_rows(constraint, x, state)
            add_penalty(constraint, weights, gradient)
        done = (step + 0.5) / schedule.steps
        rate = schedule.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        momentum_left = momentum_left * _MOMENTUM + 1e-30
        smoothing_left = smoothing_left * _SMOOTHING + 1e-30
        size = rate * np.sqrt(1 - smoothing_left) / (1 - momentum_left)
        _update(weights, space, size, max(0.0, 1 - rate * schedule.weight_decay))
        if schedule.column_decay > 0 and step % 4 == 3 and len(sizes) > 2:
            first = matrix(weights, 0, sizes[0], sizes[1])
            _shrink_columns(first, 4 * rate * schedule.column_decay)
