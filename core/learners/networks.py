"""Small networks, trained on a replica with input noise and weight decay."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, final

import numpy as np

from demur.core.arrays import Floats, Ints, aligned
from demur.core.ensembles.predictors import Network, Recurrent
from demur.core.ensembles.steps import Step
from demur.core.ensembles.trained import Link
from demur.core.kernels import adam, network
from demur.core.kernels.constraint import Constraint, fill_rows
from demur.core.kernels.jit import generator_state
from demur.core.learners.base import Learner, Replica
from demur.core.learners.bfgs import minimise
from demur.core.learners.objective import Objective, constraint_on, workspace
from demur.core.tasks import Classification, Target

LOSSES = ("log", "squared", "squared_single")
_COPIES, _NOISY_ROWS = 10, 20_000  # BEN's K = 10 N, but fewer copies past this many rows


@cache
def _noise_pool(size: int) -> Floats:
    """Drawing fresh normal values would cost more than the rest of a step."""
    half = np.random.default_rng(0).standard_normal(size // 2, np.float32)
    return np.concatenate([half, -half])


@final
@dataclass(frozen=True)
class Networks(Learner):
    hidden: tuple[int, ...] = (64,)
    activation: Literal["relu", "tanh", "logistic"] = "relu"
    loss: Literal["log", "squared", "squared_single"] = "log"
    noise: float | tuple[float, ...] = 0.0  # for all features, or for each of the first ones
    weight_decay: float = 0.0  # Adam: decoupled; BFGS: lambda of eq. 7
    column_decay: float = 0.0
    epochs: float = 30.0  # BFGS: iterations
    batch_size: int = 32
    learning_rate: float = 0.01
    solver: Literal["adam", "bfgs"] = "adam"
    penalty: str | None = None
    penalty_weight: float = 0.0
    initial_range: float | None = None
    recurrent_steps: int = 1
    log_link: bool = False  # for values of 0 or more, by the Poisson loss; only with Adam

    def link(self, target: Target) -> Link:
        if self.loss != "log" and isinstance(target, Classification):
            return "logistic"
        return target.link

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        single = self.loss == "squared_single" and isinstance(replica.target, Classification)
        if single:
            replica = replica._replace(targets=replica.targets[:, 1:].copy())
        inputs, outputs = replica.features.shape[1], replica.targets.shape[1]
        lags = inputs if self.recurrent_steps > 1 else None
        reads = lags - self.recurrent_steps + 1 + self.hidden[0] if lags else inputs
        sizes = np.array([reads, *self.hidden, outputs], np.int32)
        weights = initial_weights(sizes, rng, self.initial_range)
        solve = self._by_adam if self.solver == "adam" else self._by_bfgs
        solve(weights, sizes, lags, replica.over_mean() if self.log_link else replica, rng)
        fitted = Network(sizes, self.activation, weights)
        fitted = _with_complement(fitted) if single else fitted
        step = Recurrent(fitted, lags) if lags else fitted
        return (step, replica.exponential()) if self.log_link else (step,)

    def _by_adam(
        self,
        weights: Floats,
        sizes: Ints,
        lags: int | None,
        replica: Replica,
        rng: np.random.Generator,
    ) -> None:
        drawn, noise = replica.drawn, self._noise(replica)
        pool = _noise_pool(max(8192, 1 << (4 * len(noise)).bit_length()))
        sample = adam.Sample(replica.features, replica.targets, replica.weights, drawn, noise, pool)
        batch = min(self.batch_size, len(drawn))
        schedule = adam.Schedule(
            max(1, round(self.epochs * len(drawn) / batch)),
            float(self.learning_rate),
            float(self.weight_decay),
            float(self.column_decay),
            *self._codes(replica),
        )
        space, constraint = workspace(sizes, batch, lags), self._constraint(sizes, replica, batch)
        history = space.units if lags else None
        state = generator_state(rng)
        adam.descend(weights, sizes, sample, schedule, space, state, constraint, history)

    def _by_bfgs(
        self,
        weights: Floats,
        sizes: Ints,
        lags: int | None,
        replica: Replica,
        rng: np.random.Generator,
    ) -> None:
        """A line search needs one fixed objective, so the noise is drawn once."""
        drawn, noise = replica.drawn, self._noise(replica)
        if noise.any():
            drawn = np.tile(drawn, np.clip(_NOISY_ROWS // len(drawn), 1, _COPIES))
        space = workspace(sizes, len(drawn), lags)
        space.x[:] = replica.features[drawn] + noise * rng.standard_normal(space.x.shape)
        space.targets[:], space.row_weights[:] = replica.targets[drawn], replica.weights[drawn]
        # The loss is summed over rows here, so the penalty is scaled to match.
        constraint = self._constraint(sizes, replica, len(drawn), scale=len(drawn))
        if constraint is not None:
            fill_rows(constraint, space.x, generator_state(rng))
        codes = self._codes(replica)
        objective = Objective(sizes, *codes, self.weight_decay, space, constraint, bool(lags))
        weights[:] = minimise(objective, weights, max(1, round(self.epochs)))

    def _noise(self, replica: Replica) -> Floats:
        noise = np.zeros(replica.features.shape[1], np.float32)
        noise[: len(self.noise) if isinstance(self.noise, tuple) else None] = self.noise
        return noise

    def _constraint(
        self, sizes: Ints, replica: Replica, batch: int, scale: float = 1
    ) -> Constraint | None:
        if self.penalty is None or not self.penalty_weight:
            return None
        weight = self.penalty_weight * scale
        return constraint_on(sizes, self.penalty, weight, batch, replica.unlabelled)

    def _codes(self, replica: Replica) -> tuple[int, int]:
        """Of the activation and the loss."""
        loss = network.LOG_LOSS if self.loss == "log" else network.LOGISTIC_SQUARED
        activation = network.ACTIVATIONS.index(self.activation)
        for_values = network.POISSON if self.log_link else network.SQUARED
        return activation, loss if isinstance(replica.target, Classification) else for_values


def initial_weights(sizes: Ints, rng: np.random.Generator, reach: float | None = None) -> Floats:
    """Uniform within `reach`, or else within one over the root of a unit's inputs."""
    weights, at = aligned(network.count_weights(sizes)), 0
    for before, width in zip(sizes[:-1].tolist(), sizes[1:].tolist(), strict=True):
        count, divisor = (before + 1) * width, 1 / reach if reach else before**0.5
        weights[at : at + count] = (2 * rng.random(count, np.float32) - 1) / divisor
        at += count
    return weights


def _with_complement(single: Network) -> Network:
    """One logistic output stored as two, of which the first is one minus the second."""
    below, last, bias = np.split(single.weights, [-int(single.sizes[-2]) - 1, -1])
    sizes = np.array([*single.sizes[:-1], 2], np.int32)
    return Network(sizes, single.activation, np.concatenate([below, -last, last, -bias, bias]))
