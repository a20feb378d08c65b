"""pandas' periods, as Arrow and Parquet store them: a count of periods, and a frequency."""

import json

import numpy as np

from demur.core.arrays import Array, Floats

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3}  # a year, under both of its letters, and a quarter
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_DAYS_FROM_MONDAY = 3  # to 1 January 1970, a Thursday, from which NumPy and pandas count


def period_starts(ordinals: Floats, description: str | bytes) -> Array:
    """Return the first moment of each period as `datetime64`, with NaT where an ordinal is NaN.

    `description` is the JSON that pandas stores with the column, such as `{"freq": "Q-DEC"}`. The
    part of a frequency after the hyphen is the month or the weekday on which its periods end.
    """
    unit, _, last = json.loads(description)["freq"].lstrip("0123456789").partition("-")
    counts = np.nan_to_num(ordinals).astype(np.int64)
    if unit in _MONTHS_IN:
        # A fiscal year is named after its end, so it starts 11 months before its last month.
        counts = counts * _MONTHS_IN[unit] + _MONTHS.index(last or "DEC") - 11
        unit = "M"
    elif unit == "W":
        # Week 1 of those that end on a Sunday starts on the Monday before 1970.
        counts = (counts - 1) * 7 + _WEEKDAYS.index(last or "SUN") - _DAYS_FROM_MONDAY
        unit = "D"
    elif unit == "B":  # business days, of which a week has five
        weeks, weekdays = np.divmod(counts + _DAYS_FROM_MONDAY, 5)
        counts = weeks * 7 + weekdays - _DAYS_FROM_MONDAY
        unit = "D"
    starts = counts.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]").astype("datetime64[us]")
    return np.where(np.isnan(ordinals), np.datetime64("NaT", "us"), starts)
