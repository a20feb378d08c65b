"""Find the column that says when each row happened, and cut rows into periods by it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds import NUMBER
from demur.core.data.schema import Schema
from demur.core.datasets.identifiers import words_of

BACKTESTED = 0.3  # the share of the rows, the latest, that a backtest forecasts

_BIRTH = re.compile(r"birth|born|(^|[^a-z])(dob|bday|bdate|geb)([^a-z]|$)|geburt|naiss|nacim|nasc")
_DEADLINE = re.compile(r"expir|matur|valid|due")
_MOMENT = re.compile(r"(.*[_ .-])?(timestamp|datetime|date|unix_?time)")
_COUNTER = re.compile(r"(.*[_ .-])?(time|year|quarter|month|week|day|hour|period|step)")

_FEWEST_ROWS = 40  # a smaller table has too few later rows to forecast
_FEWEST_TIMES = 6  # fewer cannot be cut into periods
_LEAST_FILLED = 0.9  # a column that many rows lack is not when they happened
_LEAST_ORDERED = 0.99  # of the steps between rows; leaves room for a few late entries
_GENERATION = 15 * 365  # days; dates of birth are spread over at least so many
_MOST_REGULAR_STEP = 1.5  # times the shortest; months and quarters differ by less


@dataclass(frozen=True)
class Timeline:
    """The time of a training set: its column, and how members are to read it."""

    column: int
    end: float  # the last time that members learn from; any later one is read as this
    trend: bool = False  # whether the time itself is an input, beside its seasons
    half_life: float | None = None  # over which a row's weight halves, if recent rows weigh more


class _Merit(NamedTuple):
    """What speaks for a column being the time, weightiest first, so that merits compare."""

    is_no_deadline: bool
    holds_dates: bool
    orders_the_rows: bool
    median: float


def find_time(schema: Schema, cells: Floats) -> int | None:
    """Return the position of the column that says when each row happened, or None."""
    if len(cells) < _FEWEST_ROWS or schema.signal:
        return None
    merits = {}
    for column, (name, kind) in enumerate(zip(schema.names, schema.column_kinds, strict=True)):
        if not kind.is_timestamp and kind is not NUMBER:
            continue
        merit = _merit_as_time(words_of(name), kind.is_timestamp, cells[:, column])
        if merit is not None:
            merits[column] = merit
    return max(merits, key=lambda column: merits[column], default=None)


def _merit_as_time(name: str, holds_dates: bool, cells: Floats) -> _Merit | None:
    """Judge a column of dates or numbers as the rows' time. Return None if it cannot be that.

    Numbers need a name like `timestamp`, or one like `week` if the rows are in their order. Dates
    need only not look like dates of birth.
    """
    names_a_moment = bool(_MOMENT.fullmatch(name))
    if not (holds_dates or names_a_moment or _COUNTER.fullmatch(name)) or _BIRTH.search(name):
        return None
    times = cells[~np.isnan(cells)]
    distinct = np.unique(times)
    if len(times) < _LEAST_FILLED * len(cells) or len(distinct) < _FEWEST_TIMES:
        return None
    steps = np.diff(times)
    orders_the_rows = bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > _LEAST_ORDERED)
    if orders_the_rows or names_a_moment or (holds_dates and not _could_be_births(distinct)):
        is_no_deadline = not _DEADLINE.search(name)
        return _Merit(is_no_deadline, holds_dates, orders_the_rows, float(np.median(times)))
    return None


def _could_be_births(distinct_days: Floats) -> bool:
    """Say whether sorted dates span a generation or more, and follow no regular calendar."""
    steps = np.diff(distinct_days)
    are_irregular = np.quantile(steps, 0.75) > _MOST_REGULAR_STEP * steps.min()
    return bool(np.ptp(distinct_days) > _GENERATION and are_irregular)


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
