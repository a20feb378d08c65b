"""Members with no hidden layer, solved in closed form."""

from dataclasses import dataclass
from typing import final

import numpy as np
from scipy import linalg

from demur.core.arrays import Floats
from demur.core.ensembles.predictors import Network
from demur.core.ensembles.steps import Step
from demur.core.learners.base import Learner, Replica


@final
@dataclass(frozen=True)
class Ridge(Learner):
    """Penalised least squares. On Nystroem features it is kernel ridge regression.

    `weight_decay` is relative to the mean of the Gram matrix's diagonal.
    """

    weight_decay: float = 0.1

    @property
    def calibrated(self) -> bool:
        return False

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        rows, weights, features = replica.rows, replica.drawn_weights, replica.features
        bias = np.average(replica.targets[rows], axis=0, weights=weights)
        root, x = np.sqrt(weights)[:, None], features[rows]
        centre = weights @ x / weights.sum()
        x, y = (x - centre) * root, (replica.targets[rows] - bias) * root
        decay = self.weight_decay * max(float(np.vdot(x, x) / weights.sum()), 1e-6)
        if len(x) < x.shape[1]:
            coefficients = x.T @ _solve(x @ x.T, decay, y)
        else:
            coefficients = _solve(x.T @ x, decay, x.T @ y)
        return (Network.linear(coefficients, bias - centre @ coefficients),)


def _solve(gram: Floats, decay: float, right: Floats) -> Floats:
    # Rounding leaves a float32 Gram matrix indefinite by up to about this much.
    rounding = 2e-7 * float(np.trace(gram))
    gram.flat[:: len(gram) + 1] += max(decay, rounding)
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right.astype(np.float32), check_finite=False))
