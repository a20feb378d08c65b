"""Small networks, trained on a replica with input noise and weight decay."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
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
from demur.core.learners.monotone import reflected_into, weight_limits
from demur.core.learners.objective import Objective, constraint_on, workspace
from demur.core.tasks import Classification, Target

LOSSES = ("log", "squared", "squared_single")

_NOISY_COPIES = 10  # of each drawn row, for BFGS: the paper's K = 10 N
_MOST_NOISY_ROWS = 20_000  # fewer copies are made past this, since every iteration reads them all
_LEAST_NOISE_POOL = 8192  # values: enough for varied offsets, and few enough to stay in cache
_NOISE_POOL_PER_FEATURE = 4  # a wide row, too, must have many offsets to start from


@final
@dataclass(frozen=True)
class Networks(Learner):
    """Fits a feed-forward or simple-recurrent network, by Adam or by BFGS.

    Attributes
    ----------
    hidden
        The widths of the hidden layers. With none, the model is linear.
    loss
        For classes: "log" is the log loss of a softmax, "squared" the squared error of a logistic
        unit for each class (eq. 7), and "squared_single" that of one unit for two classes.
    noise
        The standard deviation of the noise on all features, or on each of the first ones.
    weight_decay
        For Adam, the decoupled decay of AdamW. For BFGS, the lambda of eq. 7.
    column_decay
        For Adam, the strength of a group lasso on all the weights of each feature.
    epochs
        Adam's passes over the replica, or the iterations of BFGS.
    penalty, penalty_weight
        The projection index that the first hidden layer is rewarded for, and by how much.
    initial_range
        The largest size of a first weight. By default it depends on the width of the layer below.
    recurrent_steps
        Above 1, the features are lags, and the hidden layer slides along them in so many steps.
    log_link
        Whether to fit values of 0 or more by the Poisson loss. It needs Adam.
    """

    hidden: tuple[int, ...] = (64,)
    activation: Literal["relu", "tanh", "logistic"] = "relu"
    loss: Literal["log", "squared", "squared_single"] = "log"
    noise: float | tuple[float, ...] = 0.0
    weight_decay: float = 0.0
    column_decay: float = 0.0
    epochs: float = 30.0
    batch_size: int = 32
    learning_rate: float = 0.01
    solver: Literal["adam", "bfgs"] = "adam"
    penalty: str | None = None
    penalty_weight: float = 0.0
    initial_range: float | None = None
    recurrent_steps: int = 1
    log_link: bool = False

    def link(self, target: Target) -> Link:
        """Return "logistic" for classes under a squared loss, and else the target's usual link."""
        if self._loss_code(target) == network.LOGISTIC_SQUARED:
            return "logistic"
        return target.link

    @property
    def can_be_monotonic(self) -> bool:
        """Whether Adam trains it, and it is feed-forward, of ReLUs, which round without a dip."""
        return self.solver == "adam" and self.recurrent_steps == 1 and self.activation == "relu"

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        """Train a network from random weights. Under a log link, its inverse follows as a step."""
        fitted = self._fit_network(replica.for_log_link() if self.log_link else replica, rng)
        return fitted, *replica.last_steps(self.log_link)

    def _fit_network(self, replica: Replica, rng: np.random.Generator) -> Step:
        """Train a network on the replica's targets as they are, and return it as a step."""
        one_output = self.loss == "squared_single" and isinstance(replica.target, Classification)
        if one_output:
            replica = replica._replace(targets=replica.targets[:, 1:].copy())
        inputs, outputs = replica.features.shape[1], replica.targets.shape[1]
        lags = None
        if self.recurrent_steps > 1:
            lags = inputs
            window = lags - self.recurrent_steps + 1
            inputs = window + self.hidden[0]  # the hidden layer also reads its own last activity
        sizes = np.array([inputs, *self.hidden, outputs], np.int32)

        weights = initial_weights(sizes, rng, self.initial_range)
        if self.solver == "adam":
            self._train_by_adam(weights, sizes, lags, replica, rng)
        else:
            self._train_by_bfgs(weights, sizes, lags, replica, rng)

        fitted = Network(sizes, self.activation, weights)
        if one_output:
            fitted = _with_complement(fitted)
        return Recurrent(fitted, lags) if lags else fitted

    def _train_by_adam(
        self,
        weights: Floats,
        sizes: Ints,
        lags: int | None,
        replica: Replica,
        rng: np.random.Generator,
    ) -> None:
        """Train `weights` in place on small batches, each with fresh noise."""
        drawn_rows = replica.drawn
        noise = self._noise_per_feature(replica)
        next_power_of_two = 1 << (_NOISE_POOL_PER_FEATURE * len(noise)).bit_length()
        sample = adam.Sample(
            features=replica.features,
            targets=replica.targets,
            row_weights=replica.weights,
            drawn_rows=drawn_rows,
            noise=noise,
            noise_pool=_noise_pool(max(_LEAST_NOISE_POOL, next_power_of_two)),
        )
        batch = min(self.batch_size, len(drawn_rows))
        limits = np.empty((2, 0), np.float32)
        if replica.directions is not None:
            limits = weight_limits(sizes, replica.directions)
            weights[:] = reflected_into(limits, weights)
        schedule = adam.Schedule(
            steps=max(1, round(self.epochs * len(drawn_rows) / batch)),
            learning_rate=float(self.learning_rate),
            weight_decay=float(self.weight_decay),
            column_decay=float(self.column_decay),
            activation=network.ACTIVATIONS.index(self.activation),
            loss=self._loss_code(replica.target),
            limits=limits,
        )
        space = workspace(sizes, batch, lags)
        constraint = self._constraint(sizes, replica, batch)
        history = space.activity if lags else None
        state = generator_state(rng)
        adam.descend(weights, sizes, sample, schedule, space, state, constraint, history)

    def _train_by_bfgs(
        self,
        weights: Floats,
        sizes: Ints,
        lags: int | None,
        replica: Replica,
        rng: np.random.Generator,
    ) -> None:
        """Train `weights` in place on all the rows at once.

        A line search needs one fixed objective, so the noise is drawn once, on copies of the rows.
        """
        rows = replica.drawn
        noise = self._noise_per_feature(replica)
        if noise.any():
            rows = np.tile(rows, np.clip(_MOST_NOISY_ROWS // len(rows), 1, _NOISY_COPIES))
        space = workspace(sizes, len(rows), lags)
        space.x[:] = replica.features[rows] + noise * rng.standard_normal(space.x.shape)
        space.targets[:] = replica.targets[rows]
        space.row_weights[:] = replica.weights[rows]
        # The loss is summed over rows here, so the penalty is scaled to match.
        constraint = self._constraint(sizes, replica, len(rows), scale=len(rows))
        if constraint is not None:
            fill_rows(constraint, space.x, generator_state(rng))
        objective = Objective(
            sizes=sizes,
            activation=network.ACTIVATIONS.index(self.activation),
            loss=self._loss_code(replica.target),
            weight_decay=self.weight_decay,
            space=space,
            constraint=constraint,
            recurrent=bool(lags),
        )
        weights[:] = minimise(objective, weights, iterations=max(1, round(self.epochs)))

    def _noise_per_feature(self, replica: Replica) -> Floats:
        """Return the standard deviation of the noise on each feature, as float32 [inputs]."""
        noise = np.zeros(replica.features.shape[1], np.float32)
        if isinstance(self.noise, tuple):
            noise[: len(self.noise)] = self.noise
        else:
            noise[:] = self.noise
        return noise

    def _constraint(
        self, sizes: Ints, replica: Replica, batch: int, scale: float = 1
    ) -> Constraint | None:
        """Return the bias constraint with its weight times `scale`, or None if there is none."""
        if self.penalty is None or not self.penalty_weight:
            return None
        weight = self.penalty_weight * scale
        return constraint_on(sizes, self.penalty, weight, batch, replica.unlabelled)

    def _loss_code(self, target: Target) -> int:
        """Return the kernels' code for the loss that these settings mean for this target."""
        if isinstance(target, Classification):
            return network.LOG_LOSS if self.loss == "log" else network.LOGISTIC_SQUARED
        return network.POISSON if self.log_link else network.SQUARED


def initial_weights(
    sizes: Ints, rng: np.random.Generator, initial_range: float | None = None
) -> Floats:
    """Return random flat weights and biases for a network with layers of these widths.

    They are uniform within `initial_range` of zero, or else within one over the root of the number
    of a unit's inputs.
    """
    weights = aligned(network.count_weights(sizes))
    start = 0
    for inputs, units in pairwise(sizes.tolist()):
        count = (inputs + 1) * units
        divisor = 1 / initial_range if initial_range else inputs**0.5
        weights[start : start + count] = (2 * rng.random(count, np.float32) - 1) / divisor
        start += count
    return weights


@cache
def _noise_pool(size: int) -> Floats:
    """Return a fixed pool of standard normal values whose mean is zero.

    Adam reads its noise from here, since fresh values would cost more than the rest of a step.
    """
    half = np.random.default_rng(0).standard_normal(size // 2, np.float32)
    return np.concatenate([half, -half])


def _with_complement(single: Network) -> Network:
    """Turn a network with one logistic output into one with two, which sum to 1.

    The new first output has the weights of the old one negated, as logistic(-x) = 1 - logistic(x).
    """
    last_width = int(single.sizes[-2])
    hidden_weights, output_weights, bias = np.split(single.weights, [-last_width - 1, -1])
    sizes = np.array([*single.sizes[:-1], 2], np.int32)
    weights = np.concatenate([hidden_weights, -output_weights, output_weights, -bias, bias])
    return Network(sizes, single.activation, weights)
