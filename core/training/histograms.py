"""Fit the histograms that drift is measured against, allowing for rows that are tied together."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.histograms import Histograms, histograms_of, watched_values
from demur.core.data.kinds import CATEGORY
from demur.core.data.kinds.category import UNSEEN
from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.known_words import known_shares
from demur.core.free_text.terms import FEWEST_GROUPS, group_counts
from demur.core.ranges import Clusters
from demur.core.training.splits import clusters_of

_MOST_ROWS = 20_000  # more would barely change a histogram
_MOST_CELLS = 10_000_000  # bounds the time that a wide table takes
_ROWS_AT_ANY_WIDTH = 1000  # fewer would leave too few in each bin
_FEWEST_GROUPS_FOR_A_BIN = 5  # of its own for a category, as for rows that are independent
_TAILS = [0.1, 0.9]  # the quantiles beyond which a value counts as low or high


def fit_histograms(data: TrainingSet) -> Histograms | None:
    """Return the histograms of a sample of the rows, or None if no column is watched for drift."""
    sample_size = min(_MOST_ROWS, max(_MOST_CELLS // len(data.schema.names), _ROWS_AT_ANY_WIDTH))
    # The generator is its own, so that the sample changes no model's weights.
    rows = np.random.default_rng(0).permutation(len(data))[:sample_size]
    cells = _cells_as_if_new(data, rows)
    clusters = clusters_of(data, rows)
    time_column = data.timeline.column if data.timeline else None
    histograms = histograms_of(data.schema, cells, time_column)
    rows_are_independent = clusters.groups is None and clusters.periods is None
    if histograms is None or rows_are_independent:
        return histograms

    values = watched_values(data.schema, cells)
    watched = zip(
        histograms.columns, histograms.edges, histograms.is_text(data.schema), strict=True
    )
    effects = [
        _design_effects(values[:, column], edges, is_text, clusters)
        for column, edges, is_text in watched
    ]
    return replace(histograms, design_effects=np.array(effects, np.float64))


def _cells_as_if_new(data: TrainingSet, rows: Ints) -> Floats:
    """Return the cells of these rows as they would be watched, had their group not been trained on.

    New rows always bring some new words and categories, and that much is no drift.
    """
    cells, schema = data.cells[rows], data.schema
    if schema.signal:
        return cells
    for column in schema.free_text_columns:
        texts = data.rows.values(schema, column)
        is_known = group_counts(texts, data.groups, spelled=False) > FEWEST_GROUPS
        shares = known_shares([texts[row] for row in rows], is_known)
        cells[:, column] = 1 - shares
    for column in schema.columns_of(CATEGORY):
        cells[:, column] = _categories_as_if_new(data.cells[:, column], data.groups)[rows]
    return cells


def _categories_as_if_new(cells: Floats, groups: Ints) -> Floats:
    """Return a column's categories [rows], with UNSEEN for those that only the row's group lists.

    A category of few groups is common only by chance. Each of its rows gets a spare code of its
    own, so that it is counted among the rare ones.
    """
    listed = np.flatnonzero(cells >= 0)
    codes = cells[listed].astype(np.int64)
    pairs, pair_of_row, rows_of_pair = np.unique(
        codes * len(groups) + groups[listed], return_inverse=True, return_counts=True
    )
    groups_of_code = np.bincount(pairs // len(groups))
    rows_in_other_groups = np.bincount(codes)[codes] - rows_of_pair[pair_of_row]
    # Among many categories, those of a single row are not listed.
    fewest_rows = 2 if (cells == UNSEEN).any() else 1
    rare = listed[groups_of_code[codes] < _FEWEST_GROUPS_FOR_A_BIN]
    cells = cells.copy()
    cells[rare] = len(groups_of_code) + np.arange(len(rare))
    cells[listed[rows_in_other_groups < fewest_rows]] = UNSEEN
    return cells


def _design_effects(
    values: Floats, edges: Floats, is_text: bool, clusters: Clusters
) -> tuple[float, float]:
    """Return how many tied rows are worth one independent row, for two statistics of a column.

    The first is the mean rank of its `values` [rows] among the histogram's `edges`. The second is
    the worst of its shares: those of each category or of both tails, and that of missing values.
    """
    ranks = edges.searchsorted(values)
    present = ~np.isnan(values)
    if is_text:
        masks = [values == code for code in edges]
    else:
        low, high = np.quantile(ranks, _TAILS)
        masks = [ranks <= low, ranks >= high]
    varying = [mask for mask in (*masks, present) if mask.any() and not mask.all()]
    of_rank = present.sum() / max(clusters.take(present).effective_rows(ranks[present]), 1)
    of_shares = len(values) / min(map(clusters.effective_rows, varying), default=len(values))
    # Each is itself an estimate, and too low a one would raise false alarms.
    return max(of_rank, (of_rank * of_shares) ** 0.5, 1), max(of_shares, of_rank, 1)
