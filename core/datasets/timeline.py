"""The time of a training set, and how rows are cut into periods by it."""

from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Flags, Floats, Ints

BACKTESTED = 0.3  # the share of the rows, the latest, that a backtest forecasts


@dataclass(frozen=True)
class Timeline:
    """The time of a training set: its column, and how members are to read it."""

    column: int
    end: float  # the last time that members learn from; any later one is read as this
    trend: bool = False  # whether the time itself is an input, beside its seasons
    half_life: float | None = None  # over which a row's weight halves, if recent rows weigh more
    aliases: tuple[str, ...] = ()  # columns that tell the same time, such as a date's year


def latest(times: Floats, share: float) -> Flags:
    """Mark about that share of the rows, all later than the rest. A row with no time is early."""
    distinct, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(times), np.bool_)
    rows_after = counts.sum() - counts.cumsum()[:-1]
    cut = distinct[np.abs(rows_after - share * len(times)).argmin()]
    return np.asarray(times > cut)


def periods(times: Floats, count: int) -> Ints:
    """Return each row's period, out of up to `count` that have about equally many rows."""
    times = np.nan_to_num(times, nan=-np.inf)
    ranks = np.searchsorted(np.sort(times), times)
    return np.unique(ranks * count // len(times), return_inverse=True)[1]
