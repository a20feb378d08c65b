"""Ensembles' answers on rows that they were not trained on, and the profiles drawn from them.

A model keeps them, so that the dials can be turned without data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.deciding.decision import QUANTILES, Answers, confidence
from demur.core.deciding.intervals import with_interval
from demur.core.deciding.quality import losses
from demur.core.ensembles.base import Profile
from demur.core.ranges import Clusters
from demur.core.records import F64, U8, Record, require
from demur.core.tasks import Target

_SILENT = 1e200  # the variance that stands for no answer, since a file holds no NaN


@dataclass(frozen=True, eq=False)
class Reference(Record):
    """It holds answers and outcomes, and none of the rows' cells."""

    names: tuple[str, ...]
    means: F64  # [rows, ensembles, outputs]
    variance: F64
    unfamiliar: U8
    y: F64  # class positions or values; empty if the rows had no labels
    backtest: bool = False  # later rows, forecast from earlier
    tied: Clusters | None = None
    # The harmonic mean of how many members voted on a row, where not all did.
    voters: float | None = None

    @classmethod
    def of(
        cls, names: Sequence[str], answers: Answers, y: Array | None, tied: Clusters | None = None
    ) -> "Reference":
        silent = np.isnan(answers.variance + answers.means.sum(axis=2))
        means = np.where(silent[..., None], 1 / answers.means.shape[2], answers.means)
        variance = np.where(silent, _SILENT, answers.variance)
        outcomes = np.empty(0) if y is None else y.astype(np.float64)
        unfamiliar = answers.unfamiliar.astype(np.uint8)
        return cls(tuple(names), means, variance, unfamiliar, outcomes, tied=tied)

    def check(self, target: Target) -> None:
        rows, count = self.unfamiliar.size, len(self.names)
        shapes = (self.means.shape, self.variance.shape, self.unfamiliar.shape)
        require(shapes == ((rows, count, target.outputs), (rows, count), (rows,)), "bad reference")
        require(rows and self.y.shape in ((0,), (rows,)), "a reference needs rows")
        known = target.regression or np.isin(self.y, range(target.outputs)).all()
        require(known, "a reference's labels must be classes")
        require(self.voters is None or self.voters >= 1, "a reference needs voters")
        self.clusters.check(rows)

    @property
    def clusters(self) -> Clusters:
        return self.tied or Clusters()

    @property
    def outcomes(self) -> Floats | None:
        return self.y if len(self.y) else None

    def covers(self, names: Sequence[str]) -> bool:
        return set(names) <= set(self.names)

    def answers(self, names: Sequence[str]) -> Answers:
        means, variance = self._stored(names)
        silent = variance == _SILENT
        means[silent] = variance[silent] = np.nan
        return Answers(means, variance, self.unfamiliar.astype(np.bool_))

    def conf(self, name: str, target: Target) -> Floats:
        """0 where the ensemble gave no answer, so that such rows count towards its reject rate."""
        return np.nan_to_num(confidence(self.answers([name]).variance[:, 0], target))

    def without(self, name: str) -> "Reference":
        names = tuple(other for other in self.names if other != name)
        means, variance = self._stored(names)
        return replace(self, names=names, means=means, variance=variance)

    def _stored(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        slots = [self.names.index(name) for name in names]
        return self.means.take(slots, axis=1), self.variance.take(slots, axis=1)


def reference_size(target: Target) -> int:
    """Enough rows to place a quantile within a point, and few enough to keep files small."""
    least = np.clip(200_000 // target.outputs, 400, 2000)  # fewer only for hundreds of classes
    return int(np.clip(40_000 // target.outputs, least, 10_000))


def profile_of(means: Floats, variance: Floats, y: Array | None, target: Target) -> Profile:
    if not len(variance):
        return Profile.unknown()
    levels = np.linspace(0, 1, QUANTILES)
    conf = np.quantile(confidence(variance, target), levels, method="inverted_cdf")
    if y is None:
        return Profile(conf)
    error = float(losses(means, y, np.ones(len(target.classes))).mean())
    error **= 0.5 if target.regression else 1
    if not target.regression:
        return Profile(conf, error)
    return with_interval(
        Profile(conf, error), means[:, 0].clip(*target.range), variance, y, target.spread
    )
