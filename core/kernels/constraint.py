"""Bias constraints (eq. 18): a projection index of the first hidden layer, as a penalty."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.kernels.indices import VALUE, index_slopes
from demur.core.kernels.jit import draw, kernel, matrix, summing, vector
from demur.core.kernels.network import LOGISTIC, activate, through_activation
from demur.core.kernels.products import matmul


class Constraint(NamedTuple):
    """A penalty's settings and its memory. `learners.objective.constraint_on` makes one."""

    index_code: int  # a position in `kernels.indices.INDICES`
    weight: float
    inhibition: float  # eta: how much of the other units' input is taken from each unit's
    unlabelled: Floats  # [rows, inputs]; may have no rows
    x: Floats  # [rows, inputs]: the batch, and then room for unlabelled rows
    activity: Floats  # [rows, units]
    slopes: Floats  # [rows, units]
    table: Floats  # for `index_slopes`
    index_gradient: Floats  # [inputs, units], by the first layer's weights


@kernel
def fill_rows(constraint: Constraint, batch: Floats, state: Array) -> None:
    """Copy `batch` [rows, inputs] to `constraint.x`, and fill up with random unlabelled rows."""
    x, unlabelled = constraint.x, constraint.unlabelled
    inputs = x.shape[1]
    for i in range(len(x)):
        if i < len(batch):
            source = vector(batch, i * inputs, inputs)
        else:
            source = vector(unlabelled, draw(state, len(unlabelled)) * inputs, inputs)
        destination = vector(x, i * inputs, inputs)
        for j in range(inputs):
            destination[j] = source[j]


@summing
def _inhibit(values: Floats, inhibition: np.float32) -> None:
    """Take from each of `values` [rows, units] `inhibition` times the sum of its row's others.

    The map is symmetric, so it also carries derivatives backwards.
    """
    for i in range(len(values)):
        total = np.float32(0)
        for j in range(values.shape[1]):
            total += values[i, j]
        for j in range(values.shape[1]):
            values[i, j] -= inhibition * (total - values[i, j])


@kernel
def add_penalty(constraint: Constraint, weights: Floats, gradient: Floats) -> float:
    """Return the penalty on the rows `constraint.x`, and add its gradient to `gradient`.

    The penalty is -weight times the mean index of the first hidden layer's units. The index reads
    the logistic of a unit's input whatever the network's activation: the indices need a positive
    activity, and the additive ones have no maximum on an unbounded one.
    """
    x, activity, slopes = constraint.x, constraint.activity, constraint.slopes
    inputs, units = constraint.index_gradient.shape
    inhibition = np.float32(constraint.inhibition)
    flat_activity = vector(activity, 0, activity.size)
    weight_count = inputs * units  # the first layer's biases follow its weights

    bias = vector(weights, weight_count, units)
    matmul(x, matrix(weights, 0, inputs, units), bias, activity, -np.inf)
    _inhibit(activity, inhibition)
    activate(flat_activity, LOGISTIC)

    index_slopes(activity, constraint.index_code, constraint.table, slopes)
    through_activation(vector(slopes, 0, slopes.size), flat_activity, LOGISTIC)
    _inhibit(slopes, inhibition)
    no_bias = vector(weights, 0, 0)
    matmul(x.T, slopes, no_bias, constraint.index_gradient, -np.inf)

    factor = np.float32(-constraint.weight / units)
    index_gradient = vector(constraint.index_gradient, 0, weight_count)
    for i in range(weight_count):
        gradient[i] += factor * index_gradient[i]
    bias_gradient = vector(gradient, weight_count, units)
    for i in range(len(x)):
        for j in range(units):
            bias_gradient[j] += factor * slopes[i, j]
    summed_index = 0.0
    for j in range(units):
        summed_index += constraint.table[VALUE, j]
    return float(factor * summed_index)
