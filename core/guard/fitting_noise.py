"""Fit the network that tells the training traces from noise."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from demur.core.arrays import Flags, Floats
from demur.core.guard.noise import NoiseTest

_UNITS = 12  # enough for the few kinds of station or sensor that one model meets
_BACKGROUND_SHARE = 0.2  # of the noise; its levels vary less than those of loud noise
_PENALTY = 0.15  # on the squared weights, so that a few traces cannot make the odds extreme
_MOST_STEPS = 100
_LEAST_DEVIATION = 1e-6  # so that an input that never varies can be divided by it


class Contrast(NamedTuple):
    """The network's inputs [rows, inputs] for some traces, and for two kinds of noise like each."""

    real: Floats
    loud_noise: Floats  # at the trace's own level
    background: Floats  # at the level of its quietest moments

    def take(self, rows: Flags) -> "Contrast":
        """Return the inputs of the rows that a mask selects."""
        return Contrast(*(inputs[rows] for inputs in self))


def fit_noise_test(contrast: Contrast, rng: np.random.Generator) -> NoiseTest:
    """Fit the network by penalised maximum likelihood, with traces and noise equally likely."""
    inputs = np.vstack(contrast)
    rows = len(contrast.real)
    is_real = np.arange(len(inputs)) < rows
    row_weights = np.repeat([1, 1 - _BACKGROUND_SHARE, _BACKGROUND_SHARE], rows)
    centre = inputs.mean(axis=0)
    deviation = inputs.std(axis=0) + _LEAST_DEVIATION
    design = np.column_stack([(inputs - centre) / deviation, np.ones(len(inputs))])
    start = rng.normal(size=(design.shape[1] + 1) * _UNITS + 1) / np.sqrt(design.shape[1])
    fit = minimize(
        _loss,
        start,
        (design, is_real, row_weights),
        "L-BFGS-B",
        jac=True,
        options={"maxiter": _MOST_STEPS},
    )
    hidden, output = _layers(fit.x)
    # The standardisation goes into the weights, so that the network takes its inputs as they are.
    weights = hidden[:-1] / deviation[:, None]
    biases = hidden[-1] - centre @ weights
    medians = [np.median(contrast.real[:, 0]), np.median(contrast.loud_noise[:, 0])]
    return NoiseTest(np.vstack([weights, biases]), output, event_score=float(np.mean(medians)))


def _layers(parameters: Floats) -> tuple[Floats, Floats]:
    """Split the optimiser's vector into `NoiseTest.hidden` and `NoiseTest.output`."""
    hidden, output = np.split(parameters, [len(parameters) - _UNITS - 1])
    return hidden.reshape(-1, _UNITS), output


def _loss(
    parameters: Floats, design: Floats, is_real: Flags, row_weights: Floats
) -> tuple[float, Floats]:
    """Return the penalised logistic loss on a design [rows, inputs + 1], and its gradient."""
    hidden, output = _layers(parameters)
    units = np.tanh(design @ hidden)
    log_odds = units @ output[:-1] + output[-1]
    loss = row_weights @ (np.logaddexp(0, log_odds) - is_real * log_odds)
    residuals = row_weights * (expit(log_odds) - is_real)
    hidden_gradient = design.T @ (np.outer(residuals, output[:-1]) * (1 - units**2))
    gradient = np.concatenate([hidden_gradient.ravel(), residuals @ units, [residuals.sum()]])
    return loss + _PENALTY / 2 * parameters @ parameters, gradient + _PENALTY * parameters
