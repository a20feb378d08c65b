"""A network's working memory, and its whole objective as a function of the weights."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax

from demur.core.arrays import Floats, Ints, aligned
from demur.core.kernels import adam, network, recurrent
from demur.core.kernels.constraint import Constraint, add_penalty
from demur.core.kernels.indices import INDICES, TABLE_ROWS

_INHIBITION = 0.5  # eta (units - 1), which must lie between 0 and 1


def _zeros(rows: int, width: int) -> Floats:
    return aligned(rows * width).reshape(rows, width)


def workspace(sizes: Ints, batch: int, lags: int | None = None) -> adam.Workspace:
    """With `lags` it suits a recurrent network, whose history goes in `units`."""
    count, outputs = network.count_weights(sizes), int(sizes[-1])
    units, scratch = int(sizes[1:-1].sum()), network.backward_space(sizes, batch)
    if lags:
        units = recurrent.history_space(sizes, lags)
        scratch = recurrent.unrolled_space(sizes, lags, batch)
    return adam.Workspace(
        x=_zeros(batch, lags or int(sizes[0])),
        targets=_zeros(batch, outputs),
        row_weights=aligned(batch),
        scores=_zeros(batch, outputs),
        units=aligned(batch * units),
        scratch=aligned(scratch),
        gradient=aligned(count),
        mean=aligned(count),
        square=aligned(count),
    )


def constraint_on(
    sizes: Ints, penalty: str, weight: float, batch: int, unlabelled: Floats | None
) -> Constraint:
    """Unlabelled rows, if there are any, make up half of what the index sees."""
    inputs, units = int(sizes[0]), int(sizes[1])
    rows = batch if unlabelled is None else 2 * batch
    return Constraint(
        INDICES.index(penalty),
        float(weight),
        _INHIBITION / max(units - 1, 1) if penalty == "bcm" else 0.0,
        _zeros(0, inputs) if unlabelled is None else unlabelled,
        _zeros(rows, inputs),
        _zeros(rows, units),
        _zeros(rows, units),
        np.zeros((TABLE_ROWS, units)),
        _zeros(inputs, units),
    )


@dataclass(frozen=True)
class Objective:
    """Eq. 7 and 18 on the rows in `space`, by the kernels that Adam uses."""

    sizes: Ints
    activation: int
    loss: int
    weight_decay: float
    space: adam.Workspace
    constraint: Constraint | None = None
    recurrent: bool = False

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        space, weights = self.space, point.astype(np.float32)
        forward = recurrent.unroll if self.recurrent else network.forward
        backward = recurrent.back_through_time if self.recurrent else network.backward
        layers = (weights, self.sizes, self.activation, space.units)
        forward(space.x, *layers, space.scores)
        value = self._summed_loss() + self.weight_decay * float(point @ point)
        network.loss_slopes(space.scores, space.targets, space.row_weights, self.loss)
        backward(space.x, space.scores, *layers, space.scratch, space.gradient)
        if self.constraint is not None:
            value += add_penalty(self.constraint, weights, space.gradient)
        return value, space.gradient + 2 * self.weight_decay * point

    def _summed_loss(self) -> float:
        scores, targets = self.space.scores.astype(np.float64), self.space.targets
        if self.loss == network.LOG_LOSS:
            losses = -targets * log_softmax(scores, axis=1)
        else:
            outputs = scores if self.loss == network.SQUARED else expit(scores)
            losses = np.square(outputs - targets)
        return float((self.space.row_weights @ losses).sum())
