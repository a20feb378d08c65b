"""What a learner is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.steps import Step
from demur.core.ensembles.trained import Link
from demur.core.ensembles.transforms import Exponential
from demur.core.learners.monotone import rounding_steps
from demur.core.tasks import Target

_LARGEST_MULTIPLE = 3  # of the largest training value; keeps a log link from exploding on new rows


class Replica(NamedTuple):
    """One member's bootstrap sample: all the training rows, and how often each was drawn."""

    features: Floats  # float32 [rows, inputs]
    targets: Floats  # float32 [rows, outputs]: one-hot classes, or standardised values
    weights: Floats  # float32 [rows]
    counts: Ints  # [rows]: how often each row was drawn
    target: Target
    unlabelled: Floats | None = None  # further rows of features, for the bias constraints
    # Under monotonic effects, that of each feature, as `ensembles.directions` explains.
    directions: Floats | None = None

    @property
    def rows(self) -> Ints:
        """The positions of the rows that were drawn at least once."""
        return np.flatnonzero(self.counts)

    @property
    def drawn(self) -> Ints:
        """The position of each row, repeated as often as it was drawn."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    @property
    def drawn_weights(self) -> Floats:
        """The weight of each of `rows`, times how often it was drawn."""
        return (self.weights * self.counts).astype(np.float32)[self.rows]

    def for_log_link(self) -> "Replica":
        """Return a copy whose targets are the values as multiples of their mean, and at least 0."""
        multiples = 1 - self.targets / np.float32(self._standardised_zero)
        return self._replace(targets=np.maximum(multiples, 0))

    def last_steps(self, log_link: bool) -> tuple[Step, ...]:
        """Return the steps that follow a fitted network or forest, if any do."""
        steps = () if self.directions is None else rounding_steps(self.targets.shape[1])
        return (*steps, self._inverse_log_link()) if log_link else steps

    def _inverse_log_link(self) -> Step:
        """Return the step from the logarithm of a multiple of the mean to a standardised value."""
        largest_multiple = 1 - float(self.targets.max()) / self._standardised_zero
        # The cap is rounded, so that it gives no row's value away.
        cap = float(f"{np.log(_LARGEST_MULTIPLE * largest_multiple):.1f}")
        return Exponential(-self._standardised_zero, cap)

    @property
    def _standardised_zero(self) -> float:
        """Where a value of 0 stands among the standardised targets."""
        return -self.target.mean / self.target.spread


@dataclass(frozen=True)
class Learner(ABC):
    """A way to fit one member. Its fields are its settings, which the search varies."""

    @abstractmethod
    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        """Return the steps that turn features [rows, inputs] into scores [rows, outputs].

        All randomness must come from `rng`, so that a seed gives one model.
        """

    def link(self, target: Target) -> Link:
        """Return the name of the function that turns its scores into probabilities or a value."""
        return target.link

    @property
    def can_be_monotonic(self) -> bool:
        """Whether its members keep to a replica's `directions`."""
        return False

    @property
    def calibrated(self) -> bool:
        """Whether its scores are log odds already. If not, their scale is set out of bag."""
        return True
