"""Train one network from start to end. The speed comes from its staying in cache throughout."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.kernels.constraint import Constraint, add_penalty, fill_rows
from demur.core.kernels.jit import draw, kernel, matrix, summing, vector
from demur.core.kernels.network import backward, forward, loss_slopes
from demur.core.kernels.recurrent import back_through_time, unroll

_BETA_1 = 0.9  # how much of the gradient's running mean a step keeps
_BETA_2 = 0.99  # the same for its running square
_EPSILON = 1e-8  # keeps a step finite where the gradient has been zero
_WARM_UP = 0.1  # the share of the steps in which the rate rises, while Adam's means settle
_TINY_SLOPE = 1e-15  # keeps an idle unit's means from decaying into slow denormal numbers
_TINY_POWER = 1e-30  # does the same for the powers of the betas
_SHRINK_EVERY = 4  # steps; the group lasso costs a pass over the first layer
_TINY_SQUARES = 1e-12  # keeps the group lasso from dividing by zero
_LEAST_SHRUNK_SHARE = 0.01  # the group lasso never zeroes an input's weights, nor flips their sign


class Schedule(NamedTuple):
    """How long and how hard to train, and what to minimise."""

    steps: int
    learning_rate: float  # at its peak
    weight_decay: float  # decoupled from the gradient, as in AdamW
    column_decay: float  # the strength of the group lasso on each input's weights
    activation: int  # a code from `kernels.network`
    loss: int  # a code from `kernels.network`
    limits: Floats  # [2, weights]: the least and the greatest value of each; or [2, 0] for none


class Sample(NamedTuple):
    """The training rows, and the noise to add to them."""

    features: Floats  # [rows, inputs]
    targets: Floats  # [rows, outputs]
    row_weights: Floats  # [rows]
    drawn_rows: Ints  # the rows to train on, with repeats; shuffled in place
    noise: Floats  # [inputs], standard deviations
    noise_pool: Floats  # standard normal values, read at random offsets


class Workspace(NamedTuple):
    """All the memory that training needs. `learners.objective.workspace` allocates it."""

    x: Floats  # [batch, inputs]
    targets: Floats  # [batch, outputs]
    row_weights: Floats  # [batch]
    scores: Floats  # [batch, outputs]; `loss_slopes` turns them into derivatives
    activity: Floats  # the hidden layers' values, or a recurrent network's history
    scratch: Floats  # for back-propagation
    gradient: Floats  # [weights]
    mean_gradient: Floats  # [weights], Adam's first moment
    mean_square: Floats  # [weights], Adam's second moment


@kernel
def _fill_batch(sample: Sample, space: Workspace, rows_used: int, state: Array) -> None:
    """Copy the next drawn rows into the workspace, with fresh noise on their features.

    `rows_used` counts the rows of all earlier batches. Each row taken is one swap of a Fisher-Yates
    shuffle, so every epoch has a new order.
    """
    drawn_rows = sample.drawn_rows
    batch, inputs = space.x.shape
    share_of_batch = np.float32(1 / batch)
    position = rows_used % len(drawn_rows)
    for i in range(batch):
        chosen = position + draw(state, len(drawn_rows) - position)
        row = drawn_rows[chosen]
        drawn_rows[chosen], drawn_rows[position] = drawn_rows[position], row
        position = position + 1 if position + 1 < len(drawn_rows) else 0

        clean = vector(sample.features, row * inputs, inputs)
        normal = vector(sample.noise_pool, draw(state, len(sample.noise_pool) - inputs), inputs)
        noisy = vector(space.x, i * inputs, inputs)
        for j in range(inputs):
            noisy[j] = clean[j] + sample.noise[j] * normal[j]
        for k in range(space.targets.shape[1]):
            space.targets[i, k] = sample.targets[row, k]
        space.row_weights[i] = sample.row_weights[row] * share_of_batch


@summing
def _update(weights: Floats, space: Workspace, step_size: float, retention: float) -> None:
    """Take one AdamW step along the workspace's gradient, after scaling weights by `retention`."""
    f32 = np.float32
    gradient, mean, square = space.gradient, space.mean_gradient, space.mean_square
    for i in range(len(weights)):
        slope = gradient[i] + f32(_TINY_SLOPE)
        mean[i] = f32(_BETA_1) * mean[i] + f32(1 - _BETA_1) * slope
        square[i] = f32(_BETA_2) * square[i] + f32(1 - _BETA_2) * slope * slope
        decayed = f32(retention) * weights[i]
        weights[i] = decayed - f32(step_size) * mean[i] / (np.sqrt(square[i]) + f32(_EPSILON))


@summing
def _shrink_columns(layer: Floats, amount: float) -> None:
    """Apply the group lasso to `layer` [inputs, units].

    All the weights of an input are scaled together, so that their root mean square falls by
    `amount`.
    """
    for i in range(len(layer)):
        squares = np.float32(_TINY_SQUARES)
        for j in range(layer.shape[1]):
            squares += layer[i, j] * layer[i, j]
        root_mean_square = np.sqrt(squares / layer.shape[1])
        factor = np.float32(max(_LEAST_SHRUNK_SHARE, 1 - amount / root_mean_square))
        for j in range(layer.shape[1]):
            layer[i, j] *= factor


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
    """Train `weights` in place by AdamW, on batches of the workspace's size.

    The learning rate rises for a tenth of the steps, and then falls to zero. `state` is that of
    the random generator. A `constraint` adds its penalty to the loss. Passing a `history` makes the
    hidden layer recurrent. numba compiles no branch that a None rules out.
    """
    x, scores, gradient = space.x, space.scores, space.gradient
    activation = schedule.activation
    beta_1_power = 1.0
    beta_2_power = 1.0
    for step in range(schedule.steps):
        _fill_batch(sample, space, step * len(x), state)
        if history is None:
            forward(x, weights, sizes, activation, space.activity, scores)
            loss_slopes(scores, space.targets, space.row_weights, schedule.loss)
            backward(x, scores, weights, sizes, activation, space.activity, space.scratch, gradient)
        else:
            unroll(x, weights, sizes, activation, history, scores)
            loss_slopes(scores, space.targets, space.row_weights, schedule.loss)
            back_through_time(
                x, scores, weights, sizes, activation, history, space.scratch, gradient
            )
        if constraint is not None:
            fill_rows(constraint, x, state)
            add_penalty(constraint, weights, gradient)

        progress = (step + 0.5) / schedule.steps
        rate = schedule.learning_rate * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        # Adam's means start at zero, and the step size corrects for that bias.
        beta_1_power = beta_1_power * _BETA_1 + _TINY_POWER
        beta_2_power = beta_2_power * _BETA_2 + _TINY_POWER
        step_size = rate * np.sqrt(1 - beta_2_power) / (1 - beta_1_power)
        _update(weights, space, step_size, max(0.0, 1 - rate * schedule.weight_decay))
        for i in range(schedule.limits.shape[1]):
            weights[i] = min(max(weights[i], schedule.limits[0, i]), schedule.limits[1, i])

        shrinks_now = schedule.column_decay > 0 and step % _SHRINK_EVERY == _SHRINK_EVERY - 1
        if shrinks_now and len(sizes) > 2:  # without a hidden layer, the layout is transposed
            first_layer = matrix(weights, 0, sizes[0], sizes[1])
            _shrink_columns(first_layer, _SHRINK_EVERY * rate * schedule.column_decay)
