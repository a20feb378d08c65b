"""Find the column that says when each row happened: a date, a year or the number of a period."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.kinds import NUMBER
from demur.core.data.schema import Schema
from demur.core.datasets import column_names
from demur.core.datasets.entity_candidates import are_planned
from demur.core.datasets.identifiers import has_fractions
from demur.core.datasets.probe import Probe

_FEWEST_ROWS = 40  # a smaller table has too few later rows to forecast
_FEWEST_TIMES = 6  # fewer numbers may be the codes of a category
_FEWEST_CALENDAR_TIMES = 3  # two periods to learn from, and one to forecast
_LEAST_FILLED = 0.9  # a column that many rows lack is not when they happened
_YEARS = (1800, 2100)  # whole numbers within these look like years
_UNIX_TIME = 1e9  # seconds, reached in 2001; no duration is so long
_LEAST_DENSITY = 0.5  # of the numbers in their range; periods are counted off one by one
_GENERATION = 15 * 365  # days; dates of birth are spread over at least so many
_STANDARD_ERRORS = 2  # that forecasting must cost, unless the column is plainly a time
_MOST_MEASURED = 3  # candidates; bounds the time that the search takes
_LEAST_AGREEMENT = 0.8  # a correlation; three years and their dates have more


class _Candidate(NamedTuple):
    """A column that may be the time. What speaks most for it comes first, so candidates compare."""

    is_no_deadline: bool
    is_plain: bool  # it needs no evidence
    holds_dates: bool
    time_count: int
    column: int


def find_time(
    schema: Schema, cells: Floats, columns: list[int], probe: Callable[[], Probe]
) -> int | None:
    """Return which of `columns` is the rows' time, or None. `probe` is called only if needed."""
    if len(cells) < _FEWEST_ROWS or schema.signal:
        return None
    judged = (_as_candidate(schema, cells, column) for column in columns)
    candidates = sorted(filter(None, judged), reverse=True)
    for candidate in candidates[:_MOST_MEASURED]:
        if (
            candidate.is_plain
            or probe().cost_of_forecasting(candidate.column).standard_errors > _STANDARD_ERRORS
        ):
            return _finest(candidate, candidates, cells)
    return None


def _as_candidate(schema: Schema, cells: Floats, column: int) -> _Candidate | None:
    """Judge a column by its kind, its name and its values. Return None if it cannot be the time."""
    name = schema.names[column]
    kind = schema.column_kinds[column]
    is_named = column_names.names_a_moment(name) or column_names.names_a_period(name)
    if not (kind.is_timestamp or (kind is NUMBER and is_named)):
        return None
    present = cells[~np.isnan(cells[:, column]), column]
    times, sizes = np.unique(present, return_counts=True)
    is_filled = len(present) >= _LEAST_FILLED * len(cells) and len(times) >= _FEWEST_CALENDAR_TIMES
    if not is_filled or column_names.rules_out_a_time(name):
        return None

    if kind.is_timestamp:
        if not is_named and _could_be_births(times):
            return None
        is_plain = True
    elif times[0] > _UNIX_TIME or (
        column_names.names_a_moment(name) and len(times) >= _FEWEST_TIMES
    ):
        is_plain = True
    elif _are_years(times) or _count_periods(name, times, are_planned(sizes)):
        is_plain = column_names.names_only_a_period(name)
    else:
        return None
    is_no_deadline = not column_names.names_a_deadline(name)
    return _Candidate(is_no_deadline, is_plain, kind.is_timestamp, len(times), column)


def _could_be_births(days: Floats) -> bool:
    """Say whether distinct, sorted dates span a generation, and follow no regular calendar."""
    steps = np.diff(days)
    return bool(np.ptp(days) > _GENERATION and np.quantile(steps, 0.75) >= 2 * steps.min())


def _are_years(times: Floats) -> bool:
    """Say whether distinct, sorted numbers look like the years of a calendar."""
    return bool(_YEARS[0] <= times[0] and times[-1] <= _YEARS[1] and not has_fractions(times))


def _count_periods(name: str, times: Floats, is_panel: bool) -> bool:
    """Say whether distinct, sorted numbers count periods that do not start again.

    Under the word `time` they are a duration, unless that is the whole name and they form a panel.
    """
    if has_fractions(times) or len(times) < _FEWEST_TIMES:
        return False
    if not column_names.names_a_calendar_unit(name):
        return is_panel and name.lower() in ("time", "t") and bool(np.ptp(times) < len(times))
    is_stamped = _YEARS[0] <= times[0] // 100 <= _YEARS[1]  # such as 202403
    is_dense = len(times) > _LEAST_DENSITY * np.ptp(times)
    return bool(is_stamped or (is_dense and times[-1] > column_names.cycle_length(name)))


def _finest(time: _Candidate, candidates: list[_Candidate], cells: Floats) -> int:
    """Return the column of the candidate with the most values, of those that rise with `time`."""
    finest = time
    for candidate in candidates:
        if time.holds_dates or not candidate.is_no_deadline:
            continue
        pairs = cells[:, [time.column, candidate.column]]
        agreement = np.min(np.corrcoef(pairs[~np.isnan(pairs).any(axis=1)].T))
        if candidate.time_count > finest.time_count and agreement > _LEAST_AGREEMENT:
            finest = candidate
    return finest.column
