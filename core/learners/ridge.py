"""Members with no hidden layer, solved in closed form."""

from dataclasses import dataclass
from typing import final

import numpy as np
from scipy import linalg

from demur.core.arrays import Floats
from demur.core.ensembles.predictors import Network
from demur.core.ensembles.steps import Step
from demur.core.learners.base import Learner, Replica

_LEAST_VARIANCE = 1e-6  # keeps the penalty above zero where every feature is constant
_GRAM_ROUNDING = 2e-7  # of its trace: how indefinite rounding can leave a float32 Gram matrix


@final
@dataclass(frozen=True)
class Ridge(Learner):
    """Fits penalised least squares. On Nystroem features it is kernel ridge regression.

    The penalty is `weight_decay` times the features' summed variance, so their scale does not
    matter.
    """

    weight_decay: float = 0.1

    @property
    def calibrated(self) -> bool:
        """False, since least squares on one-hot classes gives no log odds."""
        return False

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        """Solve for the coefficients and an unpenalised bias, and return a linear network."""
        rows, weights = replica.rows, replica.drawn_weights
        features, targets = replica.features[rows], replica.targets[rows]
        mean_target = np.average(targets, axis=0, weights=weights)
        centre = weights @ features / weights.sum()

        # Scaling each row by the root of its weight leaves a plain least-squares problem.
        root_weights = np.sqrt(weights)[:, None]
        x = (features - centre) * root_weights
        y = (targets - mean_target) * root_weights
        summed_variance = float(np.vdot(x, x) / weights.sum())
        penalty = self.weight_decay * max(summed_variance, _LEAST_VARIANCE)
        if len(x) < x.shape[1]:  # the dual form has the smaller matrix
            coefficients = x.T @ _solve_penalised(x @ x.T, penalty, y)
        else:
            coefficients = _solve_penalised(x.T @ x, penalty, x.T @ y)
        return (Network.linear(coefficients, mean_target - centre @ coefficients),)


def _solve_penalised(gram: Floats, penalty: float, right_side: Floats) -> Floats:
    """Solve (gram + penalty I) @ solution = right_side by Cholesky. It overwrites `gram`."""
    least_penalty = _GRAM_ROUNDING * float(np.trace(gram))
    gram.flat[:: len(gram) + 1] += max(penalty, least_penalty)  # the diagonal
    # The transpose is the same matrix in Fortran order, which LAPACK factors without a copy.
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right_side.astype(np.float32), check_finite=False))
