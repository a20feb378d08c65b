"""Figures that are means over rows, each with the range that it may be off by."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demur.core.arrays import Array, Flags
from demur.core.ranges import Clusters, Range, mean_range, share_range
from demur.core.records import Record


@dataclass(frozen=True)
class ClassQuality(Record):
    """How a model does on the rows of one class. `ranges` has the 95% range of each share."""

    rows: int
    predicted: int  # accepted rows that were given this label
    missed: int  # accepted rows of this class that were given another
    reject_rate: float | None
    false_alarms: int | None = None  # accepted rows of other classes that were given this label
    precision: float | None = None  # how often this label is right, among accepted rows
    recall: float | None = None  # how many of the class's accepted rows get this label
    auc: float | None = None  # against the other classes, on all rows
    ranges: dict[str, Range] = field(default_factory=dict)

    @property
    def miss_rate(self) -> float | None:
        """The share of the class's rows that were accepted under another label."""
        return self.missed / self.rows if self.rows else None


class Figures:
    """Collects the figures of some rows in `values`, and their 95% ranges in `ranges`.

    `clusters` says what ties the rows together. Each row counts for `row_worth` of a fresh one.
    """

    def __init__(self, clusters: Clusters, row_worth: float) -> None:
        self._clusters = clusters
        self._row_worth = row_worth
        self.values: dict[str, Any] = {}
        self.ranges: dict[str, Range] = {}

    def blank(self) -> "Figures":
        """Return an empty collection for further figures of the same rows."""
        return Figures(self._clusters, self._row_worth)

    def add_mean(self, name: str, values: Array, among: Flags | None = None) -> None:
        """Add the mean of the values that are not NaN, over all rows or those in `among`.

        The mean of boolean values is a share. The figure is None if no row counts.
        """
        counted = ~np.isnan(values)
        if among is not None:
            counted &= among
        values = values[counted]
        self.values[name] = float(values.mean()) if len(values) else None
        range_of = share_range if values.dtype == np.bool_ else mean_range
        if ends := range_of(values, self._clusters.take(counted), self._row_worth):
            self.ranges[name] = ends

    def add_root_mean(self, name: str, squares: Array, among: Flags | None = None) -> None:
        """Add the square root of a mean, such as a root mean squared error."""
        self.add_mean(name, squares, among)
        if self.values[name] is not None:
            self.values[name] **= 0.5
        if name in self.ranges:
            self.ranges[name] = tuple(end**0.5 for end in self.ranges[name])
