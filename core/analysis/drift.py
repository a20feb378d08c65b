"""Which columns of live rows differ from training by more than chance, and by enough to matter."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.histograms import Histograms, by_column, repeat_chance, rows_in
from demur.core.data.schema import Schema
from demur.core.kernels.histograms import BINS, MISSING

SMALLEST = 0.1  # the distance that matters; a normal column shifted by 0.25 deviations has it
FEWEST_ROWS = 20
_FALSE_ALARMS = 0.015  # over all columns, for each of the two tests


class Drift(NamedTuple):
    """One entry per watched column."""

    distance: Floats  # Kolmogorov-Smirnov for numbers, total variation for text
    drifted: Flags
    direction: Ints  # 1 if live numbers are higher, -1 if lower; 0 for text
    missing: Floats  # [2, columns]: the share of gaps in training, and live


def measure_drift(reference: Histograms, schema: Schema, live: Ints) -> Drift:
    """`live` is from `reference.count`, of at least one row."""
    is_text = reference.is_text(schema)
    shares = np.stack([by_column(one) / rows_in(one) for one in (reference.counts, live)])
    rows = np.array([rows_in(reference.counts), _distinct_rows(reference.counts, live)])
    for_ranks, for_shares = rows[:, None] / reference.design_effects.T[:, None]
    # What is compared: each category's share, or the share of numbers under each edge.
    events = np.where(is_text[:, None], shares, shares.cumsum(axis=2).clip(0, 1))
    gaps = np.abs(events[1] - events[0])
    present = shares[..., :MISSING].sum(axis=2)
    # Among the rows that have a value, or a mostly empty column could never drift.
    given = shares[..., :MISSING] / np.maximum(present, 1e-12)[..., None]
    apart = np.abs((given[1] - given[0]).cumsum(axis=1)).max(axis=1) * present.all(axis=0)
    distance = np.where(is_text, gaps.sum(axis=1) / 2, np.maximum(gaps.max(axis=1), apart))
    level = _FALSE_ALARMS / len(distance)
    shift = _rank_shift(given, for_ranks * present) * ~is_text
    beyond_chance = np.abs(shift) > -NormalDist().inv_cdf(level / 2)
    # Chernoff's bound, which holds for the few rows of a small training set too.
    beyond_chance |= _log_likelihood_ratio(events, for_shares).max(axis=1) > np.log(BINS / level)
    drifted = beyond_chance & (distance >= SMALLEST) & (rows_in(live) >= FEWEST_ROWS)
    return Drift(distance, drifted, np.sign(shift).astype(np.int64), shares[..., MISSING])


def _distinct_rows(training: Ints, live: Ints) -> float:
    """Rows that are sent again and again tell less. One stuck row must still be noticed."""
    repeats = max(repeat_chance(live) - 2 * repeat_chance(training), 0)
    return max(1 / (1 / rows_in(live) + repeats), min(rows_in(live), FEWEST_ROWS))


def _rank_shift(shares: Floats, rows: Floats) -> Floats:
    """Wilcoxon's statistic over the bins, in standard errors, with the larger of the variances."""
    pooled = shares.mean(axis=0)
    ranks = pooled.cumsum(axis=1) - pooled / 2
    means = (shares * ranks).sum(axis=2)
    variance = (shares * np.square(ranks - means[..., None])).sum(axis=2).max(axis=0)
    error = np.sqrt((variance + 1e-3) * (1 / np.maximum(rows, 1e-12)).sum(axis=0))
    return np.asarray((means[1] - means[0]) / error)


def _log_likelihood_ratio(shares: Floats, rows: Floats) -> Floats:
    """Of two binomial shares that differ, against one."""
    weights = rows[..., None]
    pooled = (weights * shares).sum(axis=0) / weights.sum(axis=0)
    divergence = sum(
        own * np.log(np.maximum(own, 1e-12) / np.maximum(both, 1e-12))
        for own, both in ((shares, pooled), (1 - shares, 1 - pooled))
    )
    return np.asarray((weights * divergence).sum(axis=0))
