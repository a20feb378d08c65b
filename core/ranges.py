"""How far a figure may be off, given how many rows it rests on and what ties them together."""

from dataclasses import dataclass

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.records import I32, Record, require

Range = tuple[float, ...]  # the lower and the upper end
LEVEL = 0.95
PERIODS = 16
_TAIL = (1 - LEVEL) / 2


@dataclass(frozen=True, eq=False)
class Clusters(Record):
    """Each row's group and stretch of time. None where the rows are independent that way."""

    groups: I32 | None = None
    periods: I32 | None = None

    @classmethod
    def of(cls, groups: Ints | None, periods: Ints | None) -> "Clusters":
        shared = groups is not None and len(np.unique(groups)) < len(groups)
        kept = (groups if shared else None, periods)
        return cls(*(None if c is None else _numbered(c).astype(np.int32) for c in kept))

    def check(self, rows: int) -> None:
        for codes in (self.groups, self.periods):
            fits = codes is None or (
                codes.shape == (rows,) and 0 <= codes.min() <= codes.max() < rows
            )
            require(fits, "each row needs a cluster")

    def take(self, rows: Array) -> "Clusters":
        return Clusters(*(None if c is None else c[rows] for c in (self.groups, self.periods)))

    def effective_rows(self, values: Array, worst_case: bool = False) -> float:
        """How many independent rows would tell the mean of `values` as well.

        In the `worst_case`, or if the values never differ, a group's rows all say the same.
        """
        counts = [float(len(values))]
        if self.groups is not None and len(values):
            sizes = np.bincount(self.groups).astype(np.float64)
            least = len(values) ** 2 / float(sizes @ sizes)
            unknown = worst_case or values.min() == values.max()
            counts.append(least if unknown else _by_design_effect(values, self.groups))
        if self.periods is not None and len(values) and values.min() < values.max():
            counts.append(_by_design_effect(values, self.periods))
        return min(counts)


def _numbered(codes: Ints) -> Ints:
    return np.unique(codes, return_inverse=True)[1]


def _by_design_effect(values: Array, codes: Ints) -> float:
    """Korn and Graubard's effective size, which allows for the clusters being few."""
    count, values = np.count_nonzero(np.bincount(codes)), values.astype(np.float64)
    if count < 2:
        return 1.0
    sums = np.bincount(codes, values - values.mean())
    variance = count / (count - 1) * (sums @ sums) / len(values) ** 2
    few = scipy.special.stdtrit(len(values) - 1, _TAIL) / scipy.special.stdtrit(count - 1, _TAIL)
    return float(max(min(values.var() / (variance + 1e-300), len(values)) * few**2, 1))


def share_range(hits: Flags, clusters: Clusters, worth: float = 1) -> Range | None:
    """Clopper and Pearson's, on the effective rows, each of which counts for `worth`."""
    if not len(hits):
        return None
    rows = worth * clusters.effective_rows(hits)
    return binomial_range(float(hits.mean()), rows)


def binomial_range(share: float, rows: float) -> Range:
    count, quantile = rows * share, scipy.special.betaincinv
    low = quantile(count, rows - count + 1, _TAIL) if share > 0 else 0
    high = quantile(count + 1, rows - count, 1 - _TAIL) if share < 1 else 1
    return float(low), float(high)


def mean_range(values: Floats, clusters: Clusters, worth: float = 1) -> Range | None:
    """Of values of 0 or more, such as squared errors, taking their sum to be gamma distributed."""
    if len(values) < 2 or not values.any():
        return None
    mean, largest, rows = values.mean(), values.max(), worth * clusters.effective_rows(values)
    low, high = gamma_range(float(mean), float((values / mean).var(ddof=1)), rows)
    return low, float(min(high, max(largest, 4 * mean)))


def gamma_range(mean: float, relative_variance: float, rows: float) -> Range:
    shape = rows / max(relative_variance, 1e-12)
    low, high = scipy.special.gammaincinv([shape, shape + 1], [_TAIL, 1 - _TAIL]) / shape
    return float(mean * low), float(mean * high)
