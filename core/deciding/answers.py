"""What each ensemble says about some rows, and how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.kernels import decision as kernels
from demur.core.tasks import Target


class Answers(NamedTuple):
    """Each ensemble's answer to each row, in rank order. NaN means that it gave no answer."""

    means: Floats  # [rows, ensembles, outputs]
    variance: Floats  # [rows, ensembles]
    unfamiliar: Flags  # [rows]: the guard's verdict
    asked: Flags | None = None  # [rows, ensembles]: who was asked, if some ensembles are remote

    @staticmethod
    def join(parts: Sequence["Answers"]) -> "Answers":
        """Put together the answers to several blocks of rows. No ensemble may be remote."""
        return Answers(
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.variance for part in parts]),
            np.concatenate([part.unfamiliar for part in parts]),
        )

    def take(self, rows: slice | Array) -> "Answers":
        """Return the answers to some of the rows."""
        asked = None if self.asked is None else self.asked[rows]
        return Answers(self.means[rows], self.variance[rows], self.unfamiliar[rows], asked)

    def silent(self) -> Flags:
        """Say, as [rows, ensembles], where an ensemble gave no answer or no variance."""
        return np.asarray(np.isnan(self.variance + self.means.sum(axis=2)))


def confidence(variance: Floats, target: Target) -> Floats:
    """Return CONF (eq. 11): the inverse of the members' variance, on the target's own scale."""
    return np.asarray(kernels.conf_of(variance, target.spread**2))


def top_probabilities(means: Floats, weights: Floats) -> Floats:
    """Return each answer's highest probability [rows, ensembles], after weighting the classes.

    A value has no classes and so no `weights`. Its top probability is 1.
    """
    tops = np.empty(means.shape[:2])
    kernels.tops(np.ascontiguousarray(means), weights, tops)
    return tops
