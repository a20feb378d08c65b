"""What a learner is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.steps import Step
from demur.core.ensembles.trained import Link
from demur.core.ensembles.transforms import Exponential
from demur.core.tasks import Target


class Replica(NamedTuple):
    features: Floats  # float32 [rows, inputs], of all the training rows
    targets: Floats  # float32 [rows, outputs]
    weights: Floats  # float32 [rows]
    counts: Ints  # how often each row was drawn
    target: Target
    unlabelled: Floats | None = None  # further rows of features, for the bias constraints

    @property
    def zero(self) -> float:
        """Where a value of 0 stands among the standardised targets."""
        return -self.target.mean / self.target.spread

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(self.counts)

    @property
    def drawn(self) -> Ints:
        """`rows`, each as often as it was drawn."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    @property
    def drawn_weights(self) -> Floats:
        """For `rows`."""
        return (self.weights * self.counts).astype(np.float32)[self.rows]

    def over_mean(self) -> "Replica":
        """With its values as multiples of their mean, for a log link."""
        return self._replace(targets=np.maximum(1 - self.targets / np.float32(self.zero), 0))

    def exponential(self) -> Step:
        """From the logarithm of such a multiple back to a standardised value."""
        largest = 1 - float(self.targets.max()) / self.zero
        return Exponential(-self.zero, float(f"{np.log(3 * largest):.1f}"))


@dataclass(frozen=True)
class Learner(ABC):
    """Its fields are its settings, which the search replaces one at a time."""

    @abstractmethod
    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]: ...

    def link(self, target: Target) -> Link:
        return target.link

    @property
    def calibrated(self) -> bool:
        """Whether its scores are log odds already. If not, their scale is set out of bag."""
        return True
