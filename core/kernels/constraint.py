"""Bias constraints (eq. 18): a projection index of the first hidden layer, as a penalty."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.kernels.indices import index_slopes
from demur.core.kernels.jit import draw, kernel, matrix, summing, vector
from demur.core.kernels.network import LOGISTIC, activate, through_activation
from demur.core.kernels.products import matmul


class Constraint(NamedTuple):
    code: int  # of the index
    weight: float
    inhibition: float  # eta
    unlabelled: Floats  # [rows, inputs]; may have no rows
    x: Floats  # [rows, inputs]: the batch, then room for unlabelled rows
    activity: Floats  # [rows, units]
    slopes: Floats  # [rows, units]
    table: Floats
    change: Floats  # [inputs, units]


@kernel
def fill_rows(constraint: Constraint, batch: Floats, state: Array) -> None:
    x, unlabelled = constraint.x, constraint.unlabelled
    inputs = x.shape[1]
    for i in range(len(x)):
        if i < len(batch):
            source = vector(batch, i * inputs, inputs)
        else:
            source = vector(unlabelled, draw(state, len(unlabelled)) * inputs, inputs)
        target = vector(x, i * inputs, inputs)
        for j in range(inputs):
            target[j] = source[j]


@summing
def _inhibit(values: Floats, eta: np.float32) -> None:
    """Take eta times the other units from each. It is symmetric, so it serves slopes as well."""
    for i in range(len(values)):
        total = np.float32(0)
        for j in range(values.shape[1]):
            total += values[i, j]
        for j in range(values.shape[1]):
            values[i, j] -= eta * (total - values[i, j])


@kernel
def add_penalty(constraint: Constraint, weights: Floats, gradient: Floats) -> float:
    """Returns -weight x the units' mean index on `constraint.x`, and adds its gradient.

    The index reads the logistic of a unit's input whatever the network's activation: the rules
    need a positive activity, and the additive ones have no maximum on an unbounded one.
    """
    x, activity, slopes = constraint.x, constraint.activity, constraint.slopes
    (inputs, units), eta = constraint.change.shape, np.float32(constraint.inhibition)
    flat, count = vector(activity, 0, activity.size), inputs * units
    matmul(x, matrix(weights, 0, inputs, units), vector(weights, count, units), activity, -np.inf)
    _inhibit(activity, eta)
    activate(flat, LOGISTIC)
    index_slopes(activity, constraint.code, constraint.table, slopes)
    through_activation(vector(slopes, 0, slopes.size), flat, LOGISTIC)
    _inhibit(slopes, eta)
    matmul(x.T, slopes, vector(weights, 0, 0), constraint.change, -np.inf)
    factor, change = np.float32(-constraint.weight / units), vector(constraint.change, 0, count)
    for i in range(count):
        gradient[i] += factor * change[i]
    biases, total = vector(gradient, count, units), 0.0
    for i in range(len(x)):
        for j in range(units):
            biases[j] += factor * slopes[i, j]
    for j in range(units):
        total += constraint.table[0, j]
    return float(factor * total)
