"""How each column was distributed in training, as counts: the reference for drift."""

from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.schema import AMOUNTS, CLOCK, DATE, TEXT, Schema
from demur.core.kernels.histograms import BINS, BUCKETS, EDGES, count_bins
from demur.core.records import F64, I32, I64, Record, require

MOST_COLUMNS = 4096
TRACE_SUMMARIES = ("mean of the trace", "amplitude of the trace")
UNUSED = 1e300  # an edge that no cell reaches
_LEVELS = (np.arange(EDGES // 2) + 0.5) / (EDGES // 2)
_FEWEST = 5  # rows that share a value or a category, before it may be named


@dataclass(frozen=True, eq=False)
class Histograms(Record):
    """A number's bins lie between its edges. A text's edges are its commonest categories."""

    columns: I32  # in the schema, or for a signal in TRACE_SUMMARIES
    edges: F64  # [columns, EDGES]
    counts: I64  # as `count` gives them
    # [columns, 2]: how many rows tell as much as one independent row, of a mean rank and a share
    design_effects: F64

    def check(self, schema: Schema) -> None:
        count = len(self.columns)
        shapes = (self.columns.shape, self.design_effects.shape, self.edges.shape)
        require(shapes == ((count,), (count, 2), (count, EDGES)), "each histogram needs its edges")
        require(self.counts.shape == (count * BINS + BUCKETS,), "each histogram needs its counts")
        width = len(TRACE_SUMMARIES if schema.signal else schema.names)
        known = 0 < count <= MOST_COLUMNS and 0 <= self.columns.min() <= self.columns.max() < width
        require(known, "a histogram needs a column")
        require(0 <= self.counts.min() <= self.counts.max() < 2**40, "counts cannot be negative")
        rows = rows_in(self.counts)
        require(rows and (by_column(self.counts).sum(axis=1) == rows).all(), "counts must add up")
        require(self.design_effects.min() >= 1, "a design effect is at least 1")

    def names(self, schema: Schema) -> list[str]:
        return [(TRACE_SUMMARIES if schema.signal else schema.names)[j] for j in self.columns]

    def is_text(self, schema: Schema) -> Flags:
        if schema.signal:
            return np.zeros(len(self.columns), np.bool_)
        return np.asarray(schema.kinds[self.columns] == TEXT)

    def count(self, schema: Schema, cells: Floats) -> Ints:
        """The counts of two sets of rows add up to those of both."""
        counts, columns = np.zeros_like(self.counts), self.columns.astype(np.int64)
        values = np.require(watched_values(schema, cells), np.float64, ["C", "W"])
        is_text, edges = self.is_text(schema), np.array(self.edges)
        count_bins(values, values.view(np.int64), columns, is_text, edges, counts)
        return counts


def by_column(counts: Ints) -> Ints:
    return counts[:-BUCKETS].reshape(-1, BINS)


def rows_in(counts: Ints) -> int:
    return int(counts[-BUCKETS:].sum())


def repeat_chance(counts: Ints) -> float:
    """The chance that two of the rows are equal."""
    buckets, rows = counts[-BUCKETS:].astype(np.float64), rows_in(counts)
    return max(float(buckets @ (buckets - 1)) / max(rows * (rows - 1), 1) - 1 / BUCKETS, 0)


def watched_values(schema: Schema, cells: Floats) -> Floats:
    """A signal's samples mean little one by one, so its summaries stand in for them."""
    if not schema.signal:
        return cells
    cells = cells[:, : schema.trace_width]
    present = ~np.isnan(cells)
    with np.errstate(invalid="ignore"):  # a trace with no samples has no summaries
        mean = np.nansum(cells, axis=1) / present.sum(axis=1)
        variance = np.nansum(np.square(cells - mean[:, None]), axis=1) / present.sum(axis=1)
    return np.stack([mean, np.sqrt(variance)], axis=1)


def histograms_of(schema: Schema, cells: Floats, time: int | None) -> Histograms | None:
    """As if the rows were independent. A time is left out, with the dates and clocks it moves."""
    kinds = (*AMOUNTS, TEXT, CLOCK, DATE) if time is None else (*AMOUNTS, TEXT)
    watched = np.isin(schema.kinds, kinds) & (np.arange(len(schema.names)) != time)
    columns = np.arange(2) if schema.signal else np.flatnonzero(watched)[:MOST_COLUMNS]
    if not len(columns):
        return None
    values = watched_values(schema, cells)[:, columns]
    blank = Histograms(
        columns.astype(np.int32),
        _number_edges(values),
        np.zeros(len(columns) * BINS + BUCKETS, np.int64),
        np.ones((len(columns), 2)),
    )
    for k in np.flatnonzero(blank.is_text(schema)):
        blank.edges[k] = _common_categories(values[:, k])
    return replace(blank, counts=blank.count(schema, cells))


def _number_edges(values: Floats) -> Floats:
    """Round numbers near the deciles, so that no edge gives a row's value away.

    A value that many rows share gets a narrow bin of its own, which any shift empties.
    """
    ordered, present = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    reach = np.maximum(present // 40, _FEWEST - 1)
    ranks = (_LEVELS[:, None] * present).astype(np.int64).clip(reach, present - 1 - reach)
    low, middle, high = (
        np.take_along_axis(ordered, (ranks + side * reach).clip(0, len(values) - 1), axis=0)
        for side in (-1, 0, 1)
    )
    shared = (low == middle) | (middle == high)
    step = _power_of_ten((high - low) / 2)
    between = (np.floor((low + high) / 2 / step) + 0.5) * step
    # Wide enough for a value that has been through float32.
    margin = _power_of_ten(np.maximum((high[-1] - low[0]) / 1000, np.abs(middle) * 1e-5))
    margin = np.maximum(margin, 1e-30)
    edges = np.concatenate(
        [np.where(shared, middle - margin, between), np.where(shared, middle + margin, UNUSED)]
    )
    return np.ascontiguousarray(np.sort(np.where(present > 2 * reach, edges, UNUSED), axis=0).T)


def _power_of_ten(sizes: Floats) -> Floats:
    return np.asarray(10 ** np.floor(np.log10(np.fmax(sizes, 1e-200))))


def _common_categories(codes: Floats) -> Floats:
    """Rare ones share a bin with those never seen, since new rows bring other rare ones."""
    counts = np.bincount(codes[codes >= 0].astype(np.int64))
    common = np.argsort(-counts, kind="stable")[:EDGES]
    common = common[counts[common] >= max(_FEWEST, len(codes) / 200)]
    return np.concatenate([common, np.full(EDGES - len(common), UNUSED)])
