"""How far a figure may be off, given how many rows it rests on and what ties them together."""

from dataclasses import dataclass

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.records import I32, Record, require

Range = tuple[float, ...]  # the lower and the upper end

LEVEL = 0.95  # how often a range should hold the true figure
PERIODS = 16  # stretches of time: enough to show their variance, each long enough to stand alone
_TAIL = (1 - LEVEL) / 2
_TINY_VARIANCE = 1e-300  # keeps clusters with equal means from dividing by zero
_LEAST_RELATIVE_VARIANCE = 1e-12  # keeps the gamma's shape finite where all values are equal
_MOST_SERIAL_CORRELATION = 0.6  # so that 16 periods still count as 4
_LEAST_CEILING = 4  # times the mean: an upper end may reach this even if no single value does


@dataclass(frozen=True, eq=False)
class Clusters(Record):
    """What ties some rows together: the number of each one's group, and of its stretch of time.

    Either is None where the rows are independent in that way.
    """

    groups: I32 | None = None
    periods: I32 | None = None

    @classmethod
    def of(cls, groups: Ints | None, periods: Ints | None) -> "Clusters":
        """Return clusters that are numbered from 0. Groups of one row each count as no groups."""
        if groups is not None and len(np.unique(groups)) == len(groups):
            groups = None
        return cls(_renumbered(groups), _renumbered(periods))

    def check(self, rows: int) -> None:
        """Refuse clusters from a file that do not give each of so many rows a valid number."""
        for codes in (self.groups, self.periods):
            if codes is not None:
                fits = codes.shape == (rows,) and 0 <= codes.min() <= codes.max() < rows
                require(fits, "each row needs a cluster")

    def take(self, rows: Array) -> "Clusters":
        """Return the clusters of the rows that these positions, or this mask, select."""
        return Clusters(
            groups=None if self.groups is None else self.groups[rows],
            periods=None if self.periods is None else self.periods[rows],
        )

    def effective_rows(self, values: Array, worst_case: bool = False) -> float:
        """Return how many independent rows would tell the mean of `values` [rows] as well.

        Groups and periods each give an estimate, and the lower one counts. In the `worst_case`,
        or if the values never differ, the rows of a group are taken to say the same.
        """
        rows = float(len(values))
        if not rows or (self.groups is None and self.periods is None):
            return rows
        if self.groups is not None:
            if worst_case or values.min() == values.max():
                sizes = np.bincount(self.groups).astype(np.float64)
                rows = min(rows, len(values) ** 2 / float(sizes @ sizes))  # Kish's formula
            else:
                rows = min(rows, _rows_by_design_effect(values, self.groups))
        if self.periods is not None and values.min() < values.max():
            inflation = _serial_inflation(values, self.periods)
            rows = min(rows, _rows_by_design_effect(values, self.periods, inflation))
        return rows


def _renumbered(codes: Ints | None) -> I32 | None:
    """Return the codes as 0, 1, 2 and so on, in the same order. None stays None."""
    if codes is None:
        return None
    return np.unique(codes, return_inverse=True)[1].astype(np.int32)


def _serial_inflation(values: Array, periods: Ints) -> float:
    """Return the factor on a mean's variance that comes of each period resembling the one before.

    The periods' summed deviations are taken to follow a first-order autoregression.
    """
    sums = np.bincount(periods, values - values.mean(dtype=np.float64))
    correlation = (sums[:-1] @ sums[1:]) / (sums @ sums + _TINY_VARIANCE)
    correlation = np.clip(correlation, 0, _MOST_SERIAL_CORRELATION)
    return float((1 + correlation) / (1 - correlation))


def _rows_by_design_effect(values: Array, codes: Ints, inflation: float = 1) -> float:
    """Return Korn and Graubard's effective number of rows, given each value's cluster in `codes`.

    It is the values' variance over that of their mean, as the clusters' sums show it, times any
    `inflation`. A ratio of Student's quantiles lowers it further where the clusters are few.
    """
    clusters = np.count_nonzero(np.bincount(codes))
    if clusters < 2:
        return 1.0
    values = values.astype(np.float64)
    rows = len(values)
    sums = np.bincount(codes, values - values.mean())
    variance_of_mean = inflation * clusters / (clusters - 1) * (sums @ sums) / rows**2
    effective_rows = min(values.var() / (variance_of_mean + _TINY_VARIANCE), rows)
    student_quantile = scipy.special.stdtrit
    quantile_ratio = student_quantile(rows - 1, _TAIL) / student_quantile(clusters - 1, _TAIL)
    return float(max(effective_rows * quantile_ratio**2, 1))


def share_range(hits: Flags, clusters: Clusters, row_worth: float = 1) -> Range | None:
    """Return the 95% range of the share of rows that are `hits`, or None if there are no rows.

    It rests on the effective number of rows, each of which counts for `row_worth` of a fresh one.
    """
    if not len(hits):
        return None
    return binomial_range(float(hits.mean()), row_worth * clusters.effective_rows(hits))


def binomial_range(share: float, rows: float) -> Range:
    """Return Clopper and Pearson's 95% range for a share of so many independent rows."""
    hits = rows * share
    beta_quantile = scipy.special.betaincinv
    low = beta_quantile(hits, rows - hits + 1, _TAIL) if share > 0 else 0
    high = beta_quantile(hits + 1, rows - hits, 1 - _TAIL) if share < 1 else 1
    return float(low), float(high)


def mean_range(values: Floats, clusters: Clusters, row_worth: float = 1) -> Range | None:
    """Return the 95% range of the mean of values that are never negative, such as squared errors.

    It rests on the effective number of rows, each of which counts for `row_worth` of a fresh one.
    On very few rows its upper end is capped, at the largest value or a multiple of the mean. It is
    None if there are fewer than two values, or only zeros.
    """
    if len(values) < 2 or not values.any():
        return None
    mean = values.mean()
    rows = row_worth * clusters.effective_rows(values)
    low, high = gamma_range(float(mean), float((values / mean).var(ddof=1)), rows)
    ceiling = max(values.max(), _LEAST_CEILING * mean)  # on very few rows, the gamma's end is wild
    return low, float(min(high, ceiling))


def gamma_range(mean: float, relative_variance: float, rows: float) -> Range:
    """Return the 95% range of a mean over independent rows, taking their sum to follow a gamma.

    `relative_variance` is one row's variance over the square of the mean.
    """
    shape = rows / max(relative_variance, _LEAST_RELATIVE_VARIANCE)
    low, high = scipy.special.gammaincinv([shape, shape + 1], [_TAIL, 1 - _TAIL]) / shape
    return float(mean * low), float(mean * high)
