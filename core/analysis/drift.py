"""Which columns of live rows differ from training by more than chance, and by enough to matter.

An array whose first axis has the length 2 holds the training rows' figures, then the live rows'.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.histograms import Histograms, by_column, repeat_chance, rows_in
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.kernels.histograms import BINS, MISSING, OTHER
from demur.core.model import Model

FEWEST_ROWS = 20  # fewer live rows never count as drift
_LEAST_DISTANCE = 0.1  # that matters; a normal column shifted by 0.25 deviations has it
_FALSE_ALARMS = 0.015  # over all columns, for each of the two tests
_USUAL_REPEATS = 2  # live rows may be so many times as often equal as training rows, at no discount
_LEAST_RANK_VARIANCE = 1e-3  # so that a constant column has a standard error
_TINY = 1e-12  # stands for 0 in a divisor or a logarithm


class Drift(NamedTuple):
    """How live rows differ from the training rows. Each array has an entry per watched column."""

    distance: Floats  # Kolmogorov-Smirnov for numbers, total variation for text
    drifted: Flags
    direction: Ints  # 1 if live numbers are higher, -1 if lower; 0 for text
    missing: Floats  # [2, columns]: the share of missing values in training, and live


def count_rows(model: Model, rows: Rows) -> Ints:
    """Count live rows into the bins of a model that has histograms, as `Histograms.count` does.

    Free text counts by its share of words that the guard does not know.
    """
    histograms, cells = model.histograms, rows.cells
    assert histograms is not None
    if model.schema.free_text and not model.schema.signal:
        cells = cells.copy()
        by_share = histograms.columns[~histograms.is_text(model.schema)]
        for words in model.guard.known_words if model.guard else ():
            if words.column in by_share:
                texts = rows.values(model.schema, words.column)
                cells[:, words.column] = 1 - words.shares(texts)
    return histograms.count(model.schema, cells)


def measure_drift(reference: Histograms, schema: Schema, live: Ints) -> Drift:
    """Compare the training rows with `live`, which is `reference.count` of at least one row.

    A column has drifted if its distance matters, and either of two tests rules out chance. One
    looks for a shift of the ranks, and the other for a change in any one share.
    """
    is_text = reference.is_text(schema)
    # These three are [2, columns, bins]. The last leaves out the missing values.
    shares = np.stack([by_column(counts) / rows_in(counts) for counts in (reference.counts, live)])
    compared = np.where(is_text[:, None], shares, shares.cumsum(axis=2).clip(0, 1))
    shares_of_values = shares[..., :MISSING].copy()
    shares_of_values[:, reference.has_words(schema), OTHER] = 0  # a word is neither high nor low
    present = shares_of_values.sum(axis=2)
    shares_if_present = shares_of_values / np.maximum(present, _TINY)[..., None]
    distance = _distance(compared, shares_if_present, present.all(axis=0), is_text)

    # Rows that are tied to each other count as fewer. Both results are [2, columns].
    rows = np.array([rows_in(reference.counts), _distinct_rows(reference.counts, live)])
    rows_for_ranks, rows_for_shares = rows[:, None] / reference.design_effects.T[:, None]
    level = _FALSE_ALARMS / len(distance)
    rank_shift = np.where(is_text, 0.0, _rank_shift(shares_if_present, rows_for_ranks * present))
    ranks_differ = np.abs(rank_shift) > -NormalDist().inv_cdf(level / 2)
    # This is Chernoff's bound, which holds for the few rows of a small training set too.
    evidence = _log_likelihood_ratio(compared, rows_for_shares).max(axis=1)
    shares_differ = evidence > np.log(BINS / level)

    matters = (distance >= _LEAST_DISTANCE) & (rows_in(live) >= FEWEST_ROWS)
    drifted = (ranks_differ | shares_differ) & matters
    return Drift(distance, drifted, np.sign(rank_shift).astype(np.int64), shares[..., MISSING])


def _distance(
    compared: Floats, shares_if_present: Floats, both_have_values: Flags, is_text: Flags
) -> Floats:
    """Return the distance [columns] between the training and the live distribution.

    `compared` [2, columns, bins] has each category's share, or the share of numbers under each
    edge. Numbers are also compared among the rows that have a value, by `shares_if_present`, or a
    mostly empty column could never drift.
    """
    gaps = np.abs(compared[1] - compared[0])
    gaps_if_present = np.abs((shares_if_present[1] - shares_if_present[0]).cumsum(axis=1))
    widest_if_present = np.where(both_have_values, gaps_if_present.max(axis=1), 0.0)
    widest_gap = np.maximum(gaps.max(axis=1), widest_if_present)
    return np.asarray(np.where(is_text, gaps.sum(axis=1) / 2, widest_gap))


def _distinct_rows(training: Ints, live: Ints) -> float:
    """Return how many independent rows the live counts are worth, since repeated rows tell less.

    Enough are always left for a feed that is stuck on one row to be noticed.
    """
    excess_repeats = max(repeat_chance(live) - _USUAL_REPEATS * repeat_chance(training), 0)
    distinct = 1 / (1 / rows_in(live) + excess_repeats)
    return max(distinct, min(rows_in(live), FEWEST_ROWS))


def _rank_shift(shares: Floats, rows: Floats) -> Floats:
    """Return by how many standard errors each column's live values rank above the training ones.

    This is Wilcoxon's statistic over the bins, with the larger of the two variances. `shares` is
    [2, columns, bins], and `rows` is [2, columns].
    """
    pooled = shares.mean(axis=0)
    ranks = pooled.cumsum(axis=1) - pooled / 2
    mean_ranks = (shares * ranks).sum(axis=2)
    variance = (shares * np.square(ranks - mean_ranks[..., None])).sum(axis=2).max(axis=0)
    inverse_rows = (1 / np.maximum(rows, _TINY)).sum(axis=0)
    standard_error = np.sqrt((variance + _LEAST_RANK_VARIANCE) * inverse_rows)
    return np.asarray((mean_ranks[1] - mean_ranks[0]) / standard_error)


def _log_likelihood_ratio(shares: Floats, rows: Floats) -> Floats:
    """Return how much better two binomial shares fit than a common one, as [columns, bins].

    `shares` is [2, columns, bins], and `rows` [2, columns] has the number of rows behind them.
    """

    def relative_entropy(share: Floats, common: Floats) -> Floats:
        """Return one outcome's term of the Kullback-Leibler divergence."""
        return np.asarray(share * np.log(np.maximum(share, _TINY) / np.maximum(common, _TINY)))

    weights = rows[..., None]
    pooled = (weights * shares).sum(axis=0) / weights.sum(axis=0)
    divergence = relative_entropy(shares, pooled) + relative_entropy(1 - shares, 1 - pooled)
    return np.asarray((weights * divergence).sum(axis=0))
