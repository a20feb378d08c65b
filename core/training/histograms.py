"""Fit the reference for drift, allowing for rows that are tied together."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.histograms import Histograms, histograms_of, watched_values
from demur.core.datasets.training_set import TrainingSet
from demur.core.ranges import Clusters
from demur.core.training.splits import clusters_of

_MOST_ROWS, _MOST_CELLS = 20_000, 10_000_000


def fit_histograms(data: TrainingSet) -> Histograms | None:
    """It draws from a generator of its own, so that it changes no model's weights."""
    most = min(_MOST_ROWS, max(_MOST_CELLS // len(data.schema.names), 1000))
    rows = np.random.default_rng(0).permutation(len(data))[:most]
    cells, clusters = data.cells[rows], clusters_of(data, rows)
    found = histograms_of(data.schema, cells, data.timeline.column if data.timeline else None)
    if found is None or (clusters.groups is None and clusters.periods is None):
        return found
    values = watched_values(data.schema, cells)
    columns = zip(found.columns, found.edges, found.is_text(data.schema), strict=True)
    effects = [_design_effects(values[:, j], edges, text, clusters) for j, edges, text in columns]
    return replace(found, design_effects=np.array(effects, np.float64))


def _design_effects(
    values: Floats, edges: Floats, is_text: bool, clusters: Clusters
) -> tuple[float, float]:
    """Of the mean rank, and the worst of the shares: of categories or both tails, and of gaps."""
    ranks, present = edges.searchsorted(values), ~np.isnan(values)
    low, high = np.quantile(ranks, [0.1, 0.9])
    shares = [values == code for code in edges] if is_text else [ranks <= low, ranks >= high]
    varying = [one for one in (*shares, present) if one.any() and not one.all()]
    of_rank = present.sum() / max(clusters.take(present).effective_rows(ranks[present]), 1)
    of_shares = len(values) / min(map(clusters.effective_rows, varying), default=len(values))
    # Each is itself an estimate, and too low a one would raise false alarms.
    return max(of_rank, (of_rank * of_shares) ** 0.5, 1), max(of_shares, of_rank, 1)
