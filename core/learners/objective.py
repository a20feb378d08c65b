"""A network's working memory, and its whole objective as a function of the weights."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax

from demur.core.arrays import Floats, Ints, aligned
from demur.core.kernels import adam, network, recurrent
from demur.core.kernels.constraint import Constraint, add_penalty
from demur.core.kernels.indices import INDICES, TABLE_ROWS

_TOTAL_INHIBITION = 0.5  # BCM's eta x (units - 1), which must lie between 0 and 1


def _zeros(rows: int, width: int) -> Floats:
    """Return a float32 matrix of zeros that starts on a cache line."""
    return aligned(rows * width).reshape(rows, width)


def workspace(sizes: Ints, batch: int, lags: int | None = None) -> adam.Workspace:
    """Allocate the memory to train a network with layers of these `sizes` on `batch` rows at once.

    With `lags` it suits a recurrent network that slides along so many features.
    """
    if lags:
        inputs = lags
        activity_per_row = recurrent.history_space(sizes, lags)
        scratch_size = recurrent.unrolled_space(sizes, lags, batch)
    else:
        inputs = int(sizes[0])
        activity_per_row = int(sizes[1:-1].sum())
        scratch_size = network.backward_space(sizes, batch)
    outputs = int(sizes[-1])
    weight_count = network.count_weights(sizes)
    return adam.Workspace(
        x=_zeros(batch, inputs),
        targets=_zeros(batch, outputs),
        row_weights=aligned(batch),
        scores=_zeros(batch, outputs),
        activity=aligned(batch * activity_per_row),
        scratch=aligned(scratch_size),
        gradient=aligned(weight_count),
        mean_gradient=aligned(weight_count),
        mean_square=aligned(weight_count),
    )


def constraint_on(
    sizes: Ints, penalty: str, weight: float, batch: int, unlabelled: Floats | None
) -> Constraint:
    """Set up the projection index called `penalty` as a constraint on the first hidden layer.

    The index sees each batch, and as many again of the `unlabelled` rows if there are any.
    """
    inputs, units = int(sizes[0]), int(sizes[1])
    rows = batch if unlabelled is None else 2 * batch
    return Constraint(
        index_code=INDICES.index(penalty),
        weight=float(weight),
        inhibition=_TOTAL_INHIBITION / max(units - 1, 1) if penalty == "bcm" else 0.0,
        unlabelled=_zeros(0, inputs) if unlabelled is None else unlabelled,
        x=_zeros(rows, inputs),
        activity=_zeros(rows, units),
        slopes=_zeros(rows, units),
        table=np.zeros((TABLE_ROWS, units)),
        index_gradient=_zeros(inputs, units),
    )


@dataclass(frozen=True)
class Objective:
    """What BFGS minimises: the summed loss and weight decay (eq. 7), and any penalty (eq. 18).

    It is computed on the rows in `space`, by the kernels that Adam uses. `activation` and `loss`
    are codes from `kernels.network`. The Poisson loss is not supported.
    """

    sizes: Ints
    activation: int
    loss: int
    weight_decay: float
    space: adam.Workspace
    constraint: Constraint | None = None
    recurrent: bool = False

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the objective and its gradient at these flat, float64 weights."""
        space = self.space
        weights = point.astype(np.float32)
        forward = recurrent.unroll if self.recurrent else network.forward
        backward = recurrent.back_through_time if self.recurrent else network.backward

        forward(space.x, weights, self.sizes, self.activation, space.activity, space.scores)
        value = self._summed_loss() + self.weight_decay * float(point @ point)
        network.loss_slopes(space.scores, space.targets, space.row_weights, self.loss)
        backward(
            space.x,
            space.scores,
            weights,
            self.sizes,
            self.activation,
            space.activity,
            space.scratch,
            space.gradient,
        )
        if self.constraint is not None:
            value += add_penalty(self.constraint, weights, space.gradient)
        return value, space.gradient + 2 * self.weight_decay * point

    def _summed_loss(self) -> float:
        """Return the weighted loss of the scores in the workspace, summed in float64."""
        scores = self.space.scores.astype(np.float64)
        targets = self.space.targets
        if self.loss == network.LOG_LOSS:
            losses = -targets * log_softmax(scores, axis=1)
        elif self.loss == network.SQUARED:
            losses = np.square(scores - targets)
        else:
            losses = np.square(expit(scores) - targets)
        return float((self.space.row_weights @ losses).sum())
