"""Columns of dates, with or without a time."""

import re
from datetime import UTC, date, datetime
from typing import final

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import DAY
from demur.core.data.kinds.base import Feature, QuantityKind, TrainingColumn, phase_features

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# How pandas prints periods: 2024-01 is a month, 2024Q1 a quarter, and 2024-01-01/2024-01-07 a week.
_MONTH_OR_QUARTER = re.compile(
    r"(?P<year>(?:1[89]|2[01])[0-9]{2})(?:-(?P<month>0[1-9]|1[0-2])|[- ]?Q(?P<quarter>[1-4]))"
)
_WEEK = re.compile(rf"(?P<first_day>{_ISO_DATE.pattern})/{_ISO_DATE.pattern}")

# Other spellings that cannot be misread, since the year comes first or the month has its name.
OPTIONAL_TIME = r"(?:,?[ T]+\d{1,2}:\d\d.{0,24})?"
_MONTH = r"[A-Za-z]{3,9}\.?"
_WEEKDAY = r"(?:[A-Za-z]{3,9},? )?"
_IN_CLEAR_ORDER = re.compile(
    r"(?:\d{4}([/.-])\d\d?\1\d\d?"  # 2024/1/31
    rf"|{_WEEKDAY}\d\d?[ -]{_MONTH}[ -](?:\d{{4}}|\d\d)"  # 31 Jan 2024
    rf"|{_WEEKDAY}{_MONTH} \d\d?,? \d{{4}}){OPTIONAL_TIME}"  # Jan 31, 2024
)

_CYCLES = (365.2425, 7.0, 1.0)  # a year, a week and a day, in days
_FEWEST_CYCLES = 1  # within one cycle, a phase is only another name for the date
_FEWEST_CYCLES_OF_TIME = 2.5  # in the time column, a season must recur to be told from a trend
_SAME_PHASE = 1e-6  # days; phases that differ by less differ only by rounding


@final
class Date(QuantityKind):
    """A date or a moment. The cell is the number of days since the start of 1970, in UTC."""

    code = 2
    name = "date"
    plural = "dates"
    expected = "an ISO date such as 2024-01-31"
    dtype_kinds = "M"
    is_timestamp = True
    has_range = False  # the future is always out of range
    moves_with_time = True

    def parse(self, value: object) -> float | None:
        """Return the days since 1970 for a date, a period, or a text that is clearly a date.

        01/02/2024 is not clear. Only a file's reader takes it, since that sees the whole column.
        """
        days = as_days(value)
        if days is None and isinstance(value, str) and _IN_CLEAR_ORDER.fullmatch(value.strip()):
            return days_of_written_date(value.strip(), day_first=False)
        return days

    def is_miswritten(self, text: str) -> bool:
        """Return whether a text has a digit, as 2024-02-30 has and "never" has not."""
        return any(map(str.isdigit, text))

    def read_array(self, values: Array) -> Array | None:
        """Return the days since 1970 for an array of `datetime64`, and None for any other."""
        if values.dtype.kind != "M":
            return None
        return np.asarray((values - np.datetime64(0, "s")) / np.timedelta64(1, "D"))

    def write(self, cell: float) -> str:
        """Return the date in ISO 8601."""
        return date_text(cell)

    def show(self, cell: float) -> str:
        """Return the date in ISO 8601."""
        return date_text(cell)

    def features(self, column: TrainingColumn) -> list[Feature]:
        """Return the phases of the year, the week and the day, where the dates can show them."""
        days = column.cells[~np.isnan(column.cells)]
        if not len(days):
            return []
        fewest_cycles = _FEWEST_CYCLES_OF_TIME if column.is_time else _FEWEST_CYCLES
        features = []
        for period in _CYCLES:
            if np.ptp(days) > period * fewest_cycles and np.ptp(days % period) > _SAME_PHASE:
                features += phase_features(column.position, period)
        return features


DATE = Date()


def as_days(value: object) -> float | None:
    """Return the days since 1970 for a date or for ISO 8601 text, and None for anything else.

    A moment with no time zone is taken to be in UTC, and a period stands for its first day.
    """
    if isinstance(value, str):
        value = _parse_moment(value.strip())
    else:
        value = getattr(value, "start_time", value)  # a pandas period has one
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if not isinstance(value, date):
        return None
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY


def days_of_written_date(text: str, day_first: bool) -> float | None:
    """Return the days since 1970 for a text that has the shape of a date, or None if it is none.

    The caller must check the shape, since dateutil makes a date of almost anything.
    """
    from dateutil import parser  # ISO dates do without it

    try:
        return as_days(parser.parse(text, dayfirst=day_first, tzinfos=_offset_of_zone))
    except (ValueError, OverflowError):
        return None


def _offset_of_zone(name: str | None, offset: int | None) -> int | None:
    """Give dateutil a time zone's offset in seconds, and refuse a zone that has only a name.

    A name like CST means several zones. dateutil would ignore it, or take the host's.
    """
    if name and offset is None:
        raise ValueError(f"{name} has no offset")
    return offset


def date_text(days: float) -> str:
    """Write days since 1970 in ISO 8601, to the second. Midnight is written as the date alone."""
    moment = np.datetime64(round(days * DAY), "s")
    return str(moment).removesuffix("T00:00:00")


def _parse_moment(text: str) -> datetime | None:
    """Return the moment at which an ISO date or a period starts, and None for any other text."""
    if period := _MONTH_OR_QUARTER.fullmatch(text):
        month = int(period["month"]) if period["month"] else 3 * int(period["quarter"]) - 2
        return datetime(int(period["year"]), month, 1)
    if week := _WEEK.fullmatch(text):
        text = week["first_day"]
    if not _ISO_DATE.match(text):  # `fromisoformat` would also take a number such as 20240131
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None
