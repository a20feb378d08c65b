"""Each kernel against a slow NumPy formula, and each gradient against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, log_softmax

from demur.core.ensembles.predictors import Network, Recurrent
from demur.core.errors import ModelFileError
from demur.core.kernels import network
from demur.core.kernels.indices import INDICES, TABLE_ROWS, VALUE, index_slopes
from demur.core.learners.bfgs import minimise
from demur.core.learners.objective import Objective, constraint_on, workspace
from demur.core.pursuit.projections import interest

ROWS, INPUTS, UNITS, OUTPUTS = 23, 7, 5, 3


def index_of(activity, index):
    """Return the projection index of each column, by the formulas of docs/pursuit.md."""
    second, third, fourth = ((activity**power).mean(axis=0) for power in (2, 3, 4))
    return {
        "bcm": third / 3 - second**2 / 4,
        "skewness1": third / second**1.5,
        "skewness2": third - second**1.5,
        "kurtosis1": fourth / second**2 - 3,
        "kurtosis2": fourth - 3 * second**2,
        "negentropy": stats.skew(activity) ** 2 / 12 + stats.kurtosis(activity) ** 2 / 48,
    }[index]


def differences(function, point):
    """Return the gradient of a function by central differences, in the shape of `point`."""
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return (
        np.reshape([function(point + s) - function(point - s) for s in steps], point.shape) / 2e-6
    )


@pytest.mark.parametrize("index", INDICES)
def test_an_index_and_its_gradient(index):
    activity = np.random.default_rng(0).gamma(2, 0.5, (12, 2))
    table, slopes = np.empty((TABLE_ROWS, 2)), np.empty_like(activity)
    index_slopes(activity, INDICES.index(index), table, slopes)
    np.testing.assert_allclose(table[VALUE], index_of(activity, index), rtol=1e-5)
    expected = differences(lambda nudged: index_of(nudged, index).sum(), activity)
    np.testing.assert_allclose(slopes, expected, rtol=1e-4, atol=1e-7)

    projections = activity - 1
    expected = differences(lambda nudged: interest(nudged, index)[0].sum(), projections)
    np.testing.assert_allclose(interest(projections, index)[1], expected, rtol=1e-4, atol=1e-7)


def layers(point, inputs):
    """Split flat weights into the hidden weights and biases, and then the output layer's."""
    first, bias, last, offset = np.split(point, np.cumsum([inputs * UNITS, UNITS, UNITS * OUTPUTS]))
    return first.reshape(inputs, UNITS), bias, last.reshape(OUTPUTS, UNITS).T, offset


def problem(inputs, lags=None):
    """Return a network's sizes, a workspace that holds random rows, and random weights."""
    rng, sizes = np.random.default_rng(1), np.array([inputs, UNITS, OUTPUTS], np.int32)
    space = workspace(sizes, ROWS, lags)
    space.x[:], space.row_weights[:] = rng.normal(size=space.x.shape), rng.random(ROWS)
    space.targets[:] = np.eye(OUTPUTS)[rng.integers(OUTPUTS, size=ROWS)]
    return sizes, space, rng.uniform(-0.7, 0.7, network.count_weights(sizes))


def assert_agree(objective, slow, point):
    """Check an objective's value and gradient against a slow formula for the value."""
    value, gradient = objective(point)
    assert value == pytest.approx(slow(point), rel=1e-4)
    np.testing.assert_allclose(gradient, differences(slow, point), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("index", INDICES)
def test_equations_7_and_18_with_unlabelled_rows(index):
    sizes, space, point = problem(INPUTS)
    unlabelled = np.random.default_rng(2).normal(size=(ROWS, INPUTS)).astype(np.float32)
    constraint = constraint_on(sizes, index, 30.0, ROWS, unlabelled)
    constraint.x[:] = np.vstack([space.x, unlabelled])
    eta = 0.5 / (UNITS - 1) if index == "bcm" else 0
    inhibition = (1 + eta) * np.eye(UNITS) - eta

    def slow(point):
        first, bias, last, offset = layers(point, INPUTS)
        outputs = expit(expit(space.x @ first + bias) @ last + offset)
        loss = space.row_weights @ np.square(outputs - space.targets).sum(axis=1)
        activity = expit((constraint.x @ first + bias) @ inhibition)
        return loss + 0.01 * point @ point - 30 * index_of(activity, index).mean()

    objective = Objective(
        sizes, network.LOGISTIC, network.LOGISTIC_SQUARED, 0.01, space, constraint
    )
    assert_agree(objective, slow, point)


@pytest.mark.parametrize("window", [1, 3, INPUTS])
def test_recurrent_units(window):
    sizes, space, point = problem(window + UNITS, INPUTS)

    def scores(point):
        first, bias, last, offset = layers(point, sizes[0])
        hidden = np.zeros((ROWS, UNITS))
        for start in range(INPUTS - window + 1):
            hidden = np.tanh(np.hstack([space.x[:, start : start + window], hidden]) @ first + bias)
        return hidden @ last + offset

    def slow(point):
        return -space.row_weights @ (space.targets * log_softmax(scores(point), axis=1)).sum(axis=1)

    objective = Objective(sizes, network.TANH, network.LOG_LOSS, 0, space, recurrent=True)
    assert_agree(objective, slow, point)
    step = Recurrent(Network(sizes, "tanh", point.astype(np.float32)), INPUTS)
    np.testing.assert_allclose(step.apply(space.x), scores(point), atol=1e-5)


def test_a_recurrent_step_that_would_read_outside_its_row_is_refused():
    sizes, _, point = problem(3 + UNITS, INPUTS)
    step = Recurrent(Network(sizes, "tanh", point.astype(np.float32)), INPUTS)
    step.check(INPUTS, INPUTS)
    for lags, inputs in ((2, 2), (INPUTS, INPUTS + 1)):
        with pytest.raises(ModelFileError, match="window"):
            replace(step, lags=lags).check(inputs, inputs)


def test_bfgs_finds_the_floor_of_rosenbrocks_valley():
    minimum = minimise(lambda x: (optimize.rosen(x), optimize.rosen_der(x)), np.zeros(10), 300)
    np.testing.assert_allclose(minimum, 1, atol=1e-4)


def test_many_variables_converge_in_few_steps():
    scale = np.linspace(1, 50, 3000)
    minimum = minimise(lambda x: (scale @ (x - 1) ** 2, 2 * scale * (x - 1)), 0 * scale, 30)
    np.testing.assert_allclose(minimum, 1, atol=0.02)
