"""The task of predicting a number."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, final

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.cells import as_number, quoted
from demur.core.errors import InputError
from demur.core.kernels import decision as kernels
from demur.core.tasks.decision import Decision
from demur.core.tasks.figures import Figures
from demur.core.tasks.target import GroupOutcomes, Target, TaskName, label_column, name_of

_LARGEST_VALUE = 1e100  # its square still fits a float
# An extreme that so many rows share is an end of the scale, as with ratings from 1 to 5.
_FEWEST_PILED_ROWS = 5
_ROWS_PER_PILED_ROW = 200
_NORMAL_90 = 1.645  # standard deviations from the middle of a 90% interval to its end
_NOTABLE_SHIFT = 0.25  # a value that moves by less of its interval's width is the same answer
_MOST_VARIANCE_WITHIN_GROUPS = 0.05  # with more of it, a group has no one value to predict


@final
@dataclass(frozen=True, eq=False)
class Regression(Target):
    """A number. The loss is the squared error, and the error is the root of its mean."""

    task: ClassVar[TaskName] = "regression"
    error_name: ClassVar[str] = "RMSE"
    error_format: ClassVar[str] = ".4g"
    link: ClassVar[Literal["softmax", "identity"]] = "identity"
    answer_fields: ClassVar[tuple[str, ...]] = ("value", "lower", "upper")

    @classmethod
    def infer(cls, y: Any, rows: int) -> tuple[Target, Array]:
        """Return a target with the values' mean, spread and ends, and the values as floats."""
        values = finite_numbers(label_column(y, rows))
        spread = float(values.std())
        if spread <= 1 / _LARGEST_VALUE:
            spread = 1.0
        return cls(name_of(y), (), float(values.mean()), spread, *_ends_of_scale(values)), values

    def encode(self, y: Any, rows: int) -> Array:
        """Return the labels as floats, or name the first that is not a number."""
        return finite_numbers(label_column(y, rows))

    def decode(self, y: Array) -> Array:
        """Return the outcomes unchanged, since they are the values themselves."""
        return y

    def matrix(self, y: Array) -> Floats:
        """Return the standardised values, as [rows, 1]."""
        return ((y - self.mean) / self.spread).astype(np.float32)[:, None]

    def outcomes_of(self, decision: Decision) -> Array:
        """Return the predicted values."""
        return decision.value

    def add_answers(
        self, decision: Decision, answer: Floats, intervals: Floats, stretch: Floats | None
    ) -> None:
        """Set each row's value and 90% interval, kept within the target's range."""
        ends = np.empty((2, len(answer)))
        kernels.intervals(answer, decision.shares, intervals, *self.range, ends)
        decision.value = answer[:, 0]
        if stretch is not None:
            stretched = decision.value + (ends - decision.value) * stretch
            ends = np.where(stretch == 1, ends, stretched.clip(*self.range))
        decision.lower = ends[0]
        decision.upper = ends[1]

    def loss(self, predicted: Array, y: Array) -> Array:
        """Return each row's squared error."""
        return np.asarray(np.square(predicted - y))

    def loss_of_means(self, means: Floats, y: Array, weights: Floats | None = None) -> Array:
        """Return the squared error of each row's one mean. There are no classes to weigh."""
        return self.loss(means[:, 0], y)

    def error_of(self, loss: Any) -> Any:
        """Return the square root, which is in the target's own unit."""
        return loss**0.5

    def misses(self, losses: Array, usual: Array) -> Flags:
        """Count an error as a miss if it is beyond the median of the usual ones."""
        return np.asarray(losses > np.median(usual))

    def stakes(self, decision: Decision, rows: Ints, costs: Floats) -> Floats:
        """Return half the interval's width, or on an unfamiliar row that of all values."""
        unfamiliar = decision.reason[rows] == "unfamiliar"
        half_widths = np.nan_to_num((decision.upper[rows] - decision.lower[rows]) / 2)
        return np.asarray(np.maximum(half_widths, unfamiliar * _NORMAL_90 * self.spread))

    def compare(self, before: Decision, rows: Ints, after: Decision) -> tuple[Flags, Floats]:
        """Say where the value moved by much of its interval, and return the later values."""
        widths = np.nan_to_num(before.upper[rows] - before.lower[rows])
        moved = np.abs(after.value - before.value[rows]) > _NOTABLE_SHIFT * widths
        return moved, after.value

    def level(self, observed: Floats, expected: Floats, rows: Floats, prior_rows: float) -> Floats:
        """Return each set's mean residual, shrunk towards 0."""
        return np.asarray((observed - expected) / (rows[:, None] + prior_rows))

    def as_means(self, y: Array) -> Floats:
        """Return the values as a column."""
        return np.asarray(y[:, None], np.float64)

    def shifted(self, means: Floats, offsets: Floats) -> Floats:
        """Add the offsets to the values."""
        return means + offsets

    def group_outcomes(self, y: Array, groups: Ints) -> GroupOutcomes:
        """Give each group the mean of its rows' values."""
        means = np.bincount(groups, y) / np.bincount(groups)
        variance_within = np.var(y - means[groups])
        return GroupOutcomes(means, bool(variance_within < _MOST_VARIANCE_WITHIN_GROUPS * y.var()))

    def add_error(self, figures: Figures, name: str, losses: Array, among: Flags | None) -> None:
        """Add the root of the mean squared error."""
        figures.add_root_mean(name, losses, among)

    def add_figures(
        self, figures: Figures, decision: Decision, y: Array, costs: Mapping[str, float]
    ) -> None:
        """Add how often the intervals cover the outcome, and the RMSE of the training mean."""
        covered = (decision.lower <= y) & (y <= decision.upper)
        figures.add_mean("interval_coverage", covered, among=~np.isnan(decision.lower))
        figures.values["baseline"] = float(np.sqrt(np.square(y - self.mean).mean()))


def finite_numbers(labels: Array) -> Floats:
    """Return labels as floats, or name the first row whose label is not a finite number."""
    values = np.array([as_number(label) for label in labels.tolist()], np.float64)
    bad_rows = np.flatnonzero(~(np.abs(values) < _LARGEST_VALUE))
    if len(bad_rows):
        raise InputError(
            f"Row {bad_rows[0] + 1} has the target {quoted(labels[bad_rows[0]])}: "
            "it must be a number, with no NaN or infinity."
        )
    return values


def _ends_of_scale(values: Floats) -> tuple[float | None, float | None]:
    """Return the lowest and the highest value that may be predicted, or None for an open end.

    An extreme at which values pile up is an end. Values that are never negative stay so.
    """
    smallest, largest = float(values.min()), float(values.max())
    if smallest == largest:
        return None, None
    pile = max(_FEWEST_PILED_ROWS, len(values) / _ROWS_PER_PILED_ROW)
    most = largest if np.count_nonzero(values == largest) >= pile else None
    if np.count_nonzero(values == smallest) >= pile:
        return smallest, most
    if smallest >= 0:  # the end is rounded, so that it gives no row's value away
        return float(f"{smallest / 2:.1g}"), most
    return None, most
