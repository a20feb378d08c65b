"""The column that says when each row happened."""

import re
from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.schema import DATE, NUMBER, Schema
from demur.core.datasets.identifiers import words_of

BACKTESTED = 0.3  # the share of the rows, the latest, that a backtest forecasts

_BIRTH = re.compile(r"birth|born|(^|[^a-z])(dob|bday|bdate|geb)([^a-z]|$)|geburt|naiss|nacim|nasc")
_DEADLINE = re.compile(r"expir|matur|valid|due")
_MOMENT = re.compile(r"(.*[_ .-])?(timestamp|datetime|date|unix_?time)")
_COUNTER = re.compile(r"(.*[_ .-])?(time|year|quarter|month|week|day|hour|period|step)")
_LIFETIME = 15 * 365  # days
_LEAST_ROWS, _LEAST_TIMES = 40, 6


@dataclass(frozen=True)
class Timeline:
    column: int
    end: float  # the last time that members learn from; any later one is read as this
    trend: bool = False  # whether the time itself is an input, beside its seasons


def find_time(schema: Schema, cells: Floats) -> int | None:
    """Of several, one that orders the file, and else the latest."""
    if len(cells) < _LEAST_ROWS or schema.signal:
        return None
    found = {}
    for j, name in enumerate(map(words_of, schema.names)):
        dated = schema.kinds[j] == DATE
        named = schema.kinds[j] == NUMBER and (_MOMENT.fullmatch(name) or _COUNTER.fullmatch(name))
        if not (dated or named) or _BIRTH.search(name):
            continue
        times = cells[~np.isnan(cells[:, j]), j]
        distinct, steps = np.unique(times), np.diff(times)
        if len(times) < 0.9 * len(cells) or len(distinct) < _LEAST_TIMES:
            continue
        ordered = max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.99
        plain = bool(_MOMENT.fullmatch(name))
        if ordered or plain or (dated and not _could_be_births(distinct)):
            found[j] = (not _DEADLINE.search(name), dated, ordered, np.median(times))
    return max(found, key=lambda j: found[j], default=None)


def _could_be_births(distinct: Floats) -> bool:
    """Spread over a generation or more, and on no regular calendar."""
    steps = np.diff(distinct)
    return bool(np.ptp(distinct) > _LIFETIME and np.quantile(steps, 0.75) > 1.5 * steps.min())


def latest(times: Floats, share: float) -> Flags:
    """About that share of the rows, all later than the rest. A row with no time counts as early."""
    distinct, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(times), np.bool_)
    later = counts.sum() - counts.cumsum()[:-1]
    return np.asarray(times > distinct[np.abs(later - share * len(times)).argmin()])


def periods(times: Floats, count: int) -> Ints:
    """Up to `count` stretches of time with about equally many rows."""
    times = np.nan_to_num(times, nan=-np.inf)
    ranks = np.searchsorted(np.sort(times), times)
    return np.unique(ranks * count // len(times), return_inverse=True)[1]
