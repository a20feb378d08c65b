"""What each ensemble says about some rows, and how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.kernels import decision as kernels
from demur.core.tasks import Target


class Answers(NamedTuple):
    """Each ensemble's answer to each row, in rank order. NaN means that it gave no answer."""

    means: Floats  # [rows, ensembles, outputs]
    variance: Floats  # [rows, ensembles]
    unfamiliar: Flags  # [rows]: the guard's verdict
    asked: Flags | None = None  # [rows, ensembles]: who was asked, if some ensembles are remote
    stretch: Floats | None = None  # [rows]: a factor on the interval, for rows that lie far ahead
    situations: Ints | None = None  # [rows], if the model's training rows were tied
    text_faults: Ints | None = None  # [rows, columns of free text]: what the guard finds wrong

    @staticmethod
    def join(parts: Sequence["Answers"]) -> "Answers":
        """Put together the answers to several batches of rows. No ensemble may be remote."""
        situations = [part.situations for part in parts if part.situations is not None]
        faults = [part.text_faults for part in parts if part.text_faults is not None]
        return Answers(
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.variance for part in parts]),
            np.concatenate([part.unfamiliar for part in parts]),
            stretch=np.concatenate([part.stretch_or_ones() for part in parts])
            if situations
            else None,
            situations=np.concatenate(situations) if situations else None,
            text_faults=np.concatenate(faults) if faults else None,
        )

    def take(self, rows: slice | Array) -> "Answers":
        """Return the answers to some of the rows."""
        return Answers._make(None if values is None else values[rows] for values in self)

    def stretch_or_ones(self) -> Floats:
        """Return the factor on each row's interval, which is 1 where there is none."""
        return np.ones(len(self.unfamiliar)) if self.stretch is None else self.stretch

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
