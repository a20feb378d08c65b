"""The ensembles' answers to rows that they were not trained on.

A rule keeps them, so that its dials can be turned without data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.deciding.answers import Answers, confidence
from demur.core.deciding.cases import Cases
from demur.core.ranges import Clusters
from demur.core.records import F64, U8, Record, require
from demur.core.tasks import Classification, Target

_SILENT = 1e200  # the variance that stands for no answer, since a file holds no NaN
_MOST_ROWS = 10_000  # enough to place a quantile within a point
_USUAL_MEANS = 40_000  # for each ensemble, which keeps files small
# Many classes would leave too few rows, so they may have more means, up to a limit.
_ENOUGH_ROWS = 2000
_MOST_MEANS = 200_000
_FEWEST_ROWS = 400


@dataclass(frozen=True, eq=False)
class Reference(Record):
    """Stored answers and outcomes. It holds none of the rows' cells."""

    names: tuple[str, ...]  # of the ensembles
    means: F64  # [rows, ensembles, outputs]
    variance: F64  # [rows, ensembles]
    unfamiliar: U8  # [rows]
    y: F64  # the outcomes; empty if the rows had no labels
    backtest: bool = False  # whether these are later rows, forecast from earlier ones
    tied: Clusters | None = None
    voters: float | None = None  # the harmonic mean of how many members voted, where not all did
    stretch: F64 | None = None  # [rows], as in `Answers`
    naive_error: float | None = None  # of a backtest: that of the earlier rows' mean
    weights: F64 | None = None  # [rows], if the user gave any; they set no threshold

    @classmethod
    def of(
        cls, names: Sequence[str], answers: Answers, y: Array | None, tied: Clusters | None = None
    ) -> "Reference":
        """Store the answers of the named ensembles, with any outcomes and ties of the rows."""
        silent = answers.silent()
        means = np.where(silent[..., None], 1 / answers.means.shape[2], answers.means)
        variance = np.where(silent, _SILENT, answers.variance)
        outcomes = np.empty(0) if y is None else y.astype(np.float64)
        unfamiliar = answers.unfamiliar.astype(np.uint8)
        return cls(
            tuple(names), means, variance, unfamiliar, outcomes, tied=tied, stretch=answers.stretch
        )

    def check(self, target: Target) -> None:
        """Refuse a reference from a file whose arrays do not fit each other or the target."""
        rows, ensembles = self.unfamiliar.size, len(self.names)
        require(self.means.shape == (rows, ensembles, target.outputs), "bad reference")
        require(self.variance.shape == (rows, ensembles), "bad reference")
        require(self.unfamiliar.shape == (rows,), "bad reference")
        require(rows and self.y.shape in ((0,), (rows,)), "a reference needs rows")
        if isinstance(target, Classification):
            are_classes = np.isin(self.y, range(target.outputs)).all()
            require(are_classes, "a reference's labels must be classes")
        require(self.voters is None or self.voters >= 1, "a reference needs voters")
        require(self.stretch is None or self.stretch.shape == (rows,), "bad reference")
        if self.weights is not None:
            require(self.weights.shape == (rows,) and self.weights.min() >= 0, "bad weights")
        self.clusters.check(rows)

    @property
    def clusters(self) -> Clusters:
        """What ties the rows together, which may be nothing."""
        return self.tied or Clusters()

    @property
    def outcomes(self) -> Floats | None:
        """The rows' outcomes, or None if they had no labels."""
        return self.y if len(self.y) else None

    def covers(self, names: Sequence[str]) -> bool:
        """Say whether it has the answers of all these ensembles."""
        return set(names) <= set(self.names)

    def has_answers_of(self, name: str) -> bool:
        """Say whether one of its ensembles answered any row at all."""
        return bool((self.variance[:, self.names.index(name)] != _SILENT).any())

    def answers(self, names: Sequence[str]) -> Answers:
        """Return the answers of these ensembles in this order, with NaN where they gave none."""
        means, variance = self._stored(names)
        silent = variance == _SILENT
        means[silent] = variance[silent] = np.nan
        return Answers(means, variance, self.unfamiliar.astype(np.bool_), stretch=self.stretch)

    def cases(self, names: Sequence[str]) -> Cases:
        """Return the answers of these ensembles, together with the rows' outcomes and ties."""
        return Cases(self.answers(names), self.outcomes, self.clusters, self.weights)

    def conf(self, name: str, target: Target) -> Floats:
        """Return an ensemble's CONF on each row. No answer is 0, and so counts as a rejection."""
        return np.nan_to_num(confidence(self.answers([name]).variance[:, 0], target))

    def without(self, name: str) -> "Reference":
        """Return the reference without one ensemble's answers."""
        names = tuple(other for other in self.names if other != name)
        means, variance = self._stored(names)
        return replace(self, names=names, means=means, variance=variance)

    def with_silent(self, name: str) -> "Reference":
        """Return the reference with a further ensemble, which answered none of the rows."""
        rows, _, outputs = self.means.shape
        return replace(
            self,
            names=(*self.names, name),
            means=np.hstack([self.means, np.full((rows, 1, outputs), 1 / outputs)]),
            variance=np.hstack([self.variance, np.full((rows, 1), _SILENT)]),
        )

    def _stored(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """Return copies of the stored means and variances of these ensembles."""
        places = [self.names.index(name) for name in names]
        return self.means.take(places, axis=1), self.variance.take(places, axis=1)


def reference_size(target: Target) -> int:
    """Return how many rows a reference keeps at most. The more classes, the fewer rows."""
    fewest = np.clip(_MOST_MEANS // target.outputs, _FEWEST_ROWS, _ENOUGH_ROWS)
    return int(np.clip(_USUAL_MEANS // target.outputs, fewest, _MOST_ROWS))


def reference_sample(rows: int, target: Target) -> Ints:
    """Return the positions, in order, of those among so many rows that a reference keeps."""
    return np.sort(np.random.default_rng(0).permutation(rows)[: reference_size(target)])
