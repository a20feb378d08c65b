"""Small feed-forward networks, trained on a replica with input noise and weight decay."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, final

import numpy as np

from demur.core.arrays import Floats, Ints, aligned
from demur.core.ensembles import Link
from demur.core.kernels import adam, network
from demur.core.kernels.jit import generator_state
from demur.core.steps import Network, Step
from demur.core.training.learners import Learner, Replica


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
    loss: Literal["log", "squared"] = "log"
    noise: float = 0.0
    weight_decay: float = 0.0
    column_decay: float = 0.0
    epochs: float = 30.0
    batch_size: int = 32
    learning_rate: float = 0.01

    def link(self, regression: bool) -> Link:
        return "logistic" if self.loss == "squared" and not regression else super().link(regression)

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        inputs, outputs = replica.features.shape[1], replica.targets.shape[1]
        sizes = np.array([inputs, *self.hidden, outputs], np.int32)
        weights = initial_weights(sizes, rng)
        drawn = np.repeat(np.arange(len(replica.counts), dtype=np.int32), replica.counts)
        noise = np.full(inputs, self.noise, np.float32)
        pool = _noise_pool(max(8192, 1 << (4 * inputs).bit_length()))
        sample = adam.Sample(replica.features, replica.targets, replica.weights, drawn, noise, pool)
        batch = min(self.batch_size, len(drawn))
        schedule = adam.Schedule(
            max(1, round(self.epochs * len(drawn) / batch)),
            float(self.learning_rate),
            float(self.weight_decay),
            float(self.column_decay),
            network.ACTIVATIONS.index(self.activation),
            self.loss_code(replica.regression),
        )
        adam.descend(
            weights, sizes, sample, schedule, workspace(sizes, batch), generator_state(rng)
        )
        return (Network(sizes, self.activation, weights),)

    def loss_code(self, regression: bool) -> int:
        if regression:
            return network.SQUARED
        return network.LOG_LOSS if self.loss == "log" else network.LOGISTIC_SQUARED


def initial_weights(sizes: Ints, rng: np.random.Generator) -> Floats:
    weights, at = aligned(network.count_weights(sizes)), 0
    for before, width in zip(sizes[:-1].tolist(), sizes[1:].tolist(), strict=True):
        count = (before + 1) * width
        weights[at : at + count] = (2 * rng.random(count, np.float32) - 1) / before**0.5
        at += count
    return weights


def workspace(sizes: Ints, batch: int) -> adam.Workspace:
    count, inputs, outputs = network.count_weights(sizes), int(sizes[0]), int(sizes[-1])
    return adam.Workspace(
        x=aligned(batch * inputs).reshape(batch, inputs),
        targets=aligned(batch * outputs).reshape(batch, outputs),
        row_weights=aligned(batch),
        scores=aligned(batch * outputs).reshape(batch, outputs),
        units=aligned(batch * int(sizes[1:-1].sum())),
        scratch=aligned(network.backward_space(sizes, batch)),
        gradient=aligned(count),
        mean=aligned(count),
        square=aligned(count),
    )
