"""Tell a trace that is like the training traces from one that is noise."""

from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Floats
from demur.core.records import F64, Record, require


@dataclass(frozen=True, eq=False)
class NoiseTest(Record):
    """A network with one hidden layer, which gives the log odds that a trace is not noise.

    Its inputs are the score of the trace's envelope, and then the level of each band. The levels
    matter where some training traces have no shape: only a trace at their level may have none too.

    Attributes
    ----------
    hidden : ndarray of shape (inputs + 1, units)
        The weights of the hidden units, and then their biases.
    output : ndarray of shape (units + 1,)
        The weight of each unit, and then the bias.
    event_score : float
        The envelope score that lies halfway between that of noise and that of the training traces.
    """

    hidden: F64
    output: F64
    event_score: float

    def log_odds(self, inputs: Floats) -> Floats:
        """Return the log odds [rows] for inputs [rows, inputs]."""
        # A matrix product would round a row differently in batches of different sizes.
        sums = (inputs[:, :, None] * self.hidden[:-1]).sum(axis=1) + self.hidden[-1]
        return np.asarray((np.tanh(sums) * self.output[:-1]).sum(axis=1) + self.output[-1])

    def check(self, bands: int) -> None:
        """Refuse a network from a file if it does not suit a spectrum of so many bands."""
        fits = self.output.ndim == 1 and self.hidden.shape == (bands + 2, self.output.size - 1)
        require(fits, "the test for noise must suit the traces")
