"""How each column was distributed in training, as counts. Drift is measured against them."""

from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds.category import UNSEEN
from demur.core.data.schema import Schema
from demur.core.kernels.histograms import BINS, BUCKETS, EDGES, count_bins
from demur.core.kernels.word_cells import word_codes
from demur.core.records import F64, I32, I64, Record, require

MOST_COLUMNS = 4096  # bounds the counts that the service keeps for each block of traffic
TRACE_SUMMARIES = ("mean of the trace", "amplitude of the trace")
UNUSED = 1e300  # an edge that no number reaches
_LARGEST_COUNT = 2**40  # far more rows than any training set has, and sums still fit an int64

# Each level may need two edges, so there are half as many levels: 5%, 15% and so on to 95%.
_LEVELS = (np.arange(EDGES // 2) + 0.5) / (EDGES // 2)
_FEWEST_ROWS = 5  # must share a value or a category before an edge may reveal it
_ROWS_PER_NEIGHBOUR = 40  # an edge may lie anywhere within 2.5% of the rows from its level
_ROWS_PER_COMMON_ROW = 200  # a category that is rarer than one in so many rows gets no bin
_NARROW_BINS_IN_RANGE = 1000  # the bin of a shared value is narrow beside the column's range
_FLOAT32_MARGIN = 1e-5  # of a value; it stays in its bin even if it has been through float32
_SMALLEST_MARGIN = 1e-30  # for a column that is always 0
_SMALLEST_SIZE = 1e-200  # stands in for 0, which has no logarithm


@dataclass(frozen=True, eq=False)
class Histograms(Record):
    """A histogram of each watched column in the training rows.

    Attributes
    ----------
    columns : ndarray of shape (watched,)
        The columns' positions in the schema, or for a signal in `TRACE_SUMMARIES`.
    edges : ndarray of shape (watched, EDGES)
        For a quantity, the values between its bins. For categories, `UNSEEN` and the commonest
        ones, each of which has a bin. Free text is a quantity: its share of unknown words. Spare
        entries are `UNUSED`.
    counts : ndarray of shape (watched * BINS + BUCKETS,)
        The training rows' counts, as `count` returns them.
    design_effects : ndarray of shape (watched, 2)
        How many of the rows tell as much as one independent row would: first about the column's
        mean rank, and then about the share of rows in one of its bins.
    """

    columns: I32
    edges: F64
    counts: I64
    design_effects: F64

    def check(self, schema: Schema) -> None:
        """Refuse histograms from a file if they contradict themselves or the schema."""
        count = len(self.columns)
        shapes = (self.columns.shape, self.design_effects.shape, self.edges.shape)
        require(shapes == ((count,), (count, 2), (count, EDGES)), "each histogram needs its edges")
        require(self.counts.shape == (count * BINS + BUCKETS,), "each histogram needs its counts")
        width = len(TRACE_SUMMARIES if schema.signal else schema.names)
        require(
            0 < count <= MOST_COLUMNS and 0 <= self.columns.min() <= self.columns.max() < width,
            "a histogram needs a column",
        )
        require(
            0 <= self.counts.min() <= self.counts.max() < _LARGEST_COUNT,
            "counts cannot be negative",
        )
        rows = rows_in(self.counts)
        require(rows and (by_column(self.counts).sum(axis=1) == rows).all(), "counts must add up")
        require(self.design_effects.min() >= 1, "a design effect is at least 1")

    def names(self, schema: Schema) -> list[str]:
        """Return the names of the watched columns."""
        names = TRACE_SUMMARIES if schema.signal else schema.names
        return [names[j] for j in self.columns]

    def is_text(self, schema: Schema) -> Flags:
        """Return a mask [watched] of the columns whose bins are categories.

        So are those of free text if it has no edges, and only its missing values are watched.
        """
        if schema.signal:
            return np.zeros(len(self.columns), np.bool_)
        is_free_text = np.isin(self.columns, schema.free_text_columns)
        has_edges = self.edges[:, 0] < UNUSED
        return np.asarray(schema.is_text[self.columns] & ~(is_free_text & has_edges))

    def has_words(self, schema: Schema) -> Flags:
        """Return a mask [watched] of the quantities with words, which are in their bin `OTHER`."""
        return np.isin(self.columns, [] if schema.signal else list(schema.word_vocabularies))

    def count(self, schema: Schema, cells: Floats) -> Ints:
        """Count the rows `cells` [rows, columns] into these histograms' bins.

        The result is flat. It has `BINS` counts for each watched column, and then `BUCKETS` counts
        of the rows by a hash, which show how often rows repeat. The counts of two sets of rows add
        up to those of both together.
        """
        counts = np.zeros_like(self.counts)
        # The kernel is compiled for contiguous arrays that can be written to.
        values = np.require(watched_values(schema, cells), np.float64, ["C", "W"])
        if schema.words:
            values = np.where(word_codes(values) > 0, UNUSED, values)  # it reaches every edge
        edges = np.array(self.edges)
        columns = self.columns.astype(np.int64)
        count_bins(values, values.view(np.int64), columns, self.is_text(schema), edges, counts)
        return counts


def by_column(counts: Ints) -> Ints:
    """Return the part of flat counts that holds the histograms, as [watched, BINS]."""
    return counts[:-BUCKETS].reshape(-1, BINS)


def rows_in(counts: Ints) -> int:
    """Return how many rows were counted."""
    return int(counts[-BUCKETS:].sum())


def repeat_chance(counts: Ints) -> float:
    """Estimate the chance that two of the counted rows are equal.

    It is the chance that they share a bucket of the hash, less the chance that different rows do.
    """
    buckets = counts[-BUCKETS:].astype(np.float64)
    rows = rows_in(counts)
    same_bucket = float(buckets @ (buckets - 1)) / max(rows * (rows - 1), 1)
    return max(same_bucket - 1 / BUCKETS, 0)


def watched_values(schema: Schema, cells: Floats) -> Floats:
    """Return the values that `Histograms.columns` refers to: for a table, the cells themselves.

    A signal's samples mean little one by one, so its `TRACE_SUMMARIES` [rows, 2] stand in for them.
    """
    if not schema.signal:
        return cells
    samples = cells[:, : schema.trace_width]
    present = (~np.isnan(samples)).sum(axis=1)
    with np.errstate(invalid="ignore"):  # a trace with no samples has no summaries
        mean = np.nansum(samples, axis=1) / present
        variance = np.nansum(np.square(samples - mean[:, None]), axis=1) / present
    return np.stack([mean, np.sqrt(variance)], axis=1)


def histograms_of(schema: Schema, cells: Floats, time: int | None) -> Histograms | None:
    """Return the histograms of training rows, or None if there is no column to watch.

    `time` is the position of the time column, if there is one. A cell of free text must hold its
    share of unknown words. The design effects are all 1, as if the rows were independent.
    """
    columns = _watched_columns(schema, time)
    if not len(columns):
        return None
    values = watched_values(schema, cells)[:, columns]
    empty = Histograms(
        columns=columns.astype(np.int32),
        edges=_quantity_edges(values),
        counts=np.zeros(len(columns) * BINS + BUCKETS, np.int64),
        design_effects=np.ones((len(columns), 2)),
    )
    is_free_text = np.isin(columns, schema.free_text_columns)
    for k in np.flatnonzero(empty.is_text(schema) & ~is_free_text):
        empty.edges[k] = _common_categories(values[:, k])
    empty.edges[empty.has_words(schema), -1] = UNUSED  # which leaves the last bin to the words
    return replace(empty, counts=empty.count(schema, cells))


def _watched_columns(schema: Schema, time: int | None) -> Ints:
    """Return the columns to watch. A time column is bound to drift, as is what moves with it."""
    if schema.signal:
        return np.arange(len(TRACE_SUMMARIES))
    watched = np.ones(len(schema.names), np.bool_)
    if time is not None:
        watched = schema.mask(lambda kind: not kind.moves_with_time)
        watched[time] = False
    watched[schema.identifier_columns] = False
    return np.flatnonzero(watched)[:MOST_COLUMNS]


def _quantity_edges(values: Floats) -> Floats:
    """Return sorted edges [columns, EDGES] for `values` [rows, columns].

    An edge is a round number near one of the `_LEVELS`, so that it gives no row's value away. A
    value that many rows share gets a narrow bin of its own, which any shift empties.
    """
    ordered = np.sort(values, axis=0)  # NaN sorts last
    present = (~np.isnan(values)).sum(axis=0)
    reach = np.maximum(present // _ROWS_PER_NEIGHBOUR, _FEWEST_ROWS - 1)
    ranks = (_LEVELS[:, None] * present).astype(np.int64).clip(reach, present - 1 - reach)
    # Each is [levels, columns]: the value at a level, and those `reach` rows below and above it.
    low, middle, high = (
        np.take_along_axis(ordered, (ranks + side * reach).clip(0, len(values) - 1), axis=0)
        for side in (-1, 0, 1)
    )
    step = _power_of_ten_below((high - low) / 2)
    round_edges = (np.floor((low + high) / 2 / step) + 0.5) * step

    is_shared = (low == middle) | (middle == high)
    narrow = (high[-1] - low[0]) / _NARROW_BINS_IN_RANGE
    margin = _power_of_ten_below(np.maximum(narrow, np.abs(middle) * _FLOAT32_MARGIN))
    margin = np.maximum(margin, _SMALLEST_MARGIN)
    lower_edges = np.where(is_shared, middle - margin, round_edges)
    upper_edges = np.where(is_shared, middle + margin, UNUSED)

    has_enough_rows = present > 2 * reach
    edges = np.where(has_enough_rows, np.concatenate([lower_edges, upper_edges]), UNUSED)
    return np.ascontiguousarray(np.sort(edges, axis=0).T)


def _power_of_ten_below(sizes: Floats) -> Floats:
    """Round each size down to a power of ten."""
    return np.asarray(10 ** np.floor(np.log10(np.fmax(sizes, _SMALLEST_SIZE))))


def _common_categories(cells: Floats) -> Floats:
    """Return `UNSEEN` and the commonest categories in a column's cells [rows], padded to [EDGES].

    The other known ones share a bin.
    """
    counts = np.bincount(cells[cells >= 0].astype(np.int64))
    common = np.argsort(-counts, kind="stable")[: EDGES - 1]
    common = common[counts[common] >= max(_FEWEST_ROWS, len(cells) / _ROWS_PER_COMMON_ROW)]
    return np.concatenate([[UNSEEN], common, np.full(EDGES - 1 - len(common), UNUSED)])
