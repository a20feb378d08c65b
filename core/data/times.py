"""Times of day, durations and periods, as objects and in the spellings that programs write."""

import json
import re
from collections.abc import Collection
from datetime import time, timedelta

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.errors import InputError

DAY = 86400.0

_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]*)?)"
_CLOCK = re.compile(
    r"([01]?[0-9]|2[0-3]|24(?=[0:.]+$)):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?"
    r"\s*(?:([ap])\.?m\.?|z|([+-])([01][0-9]):?([0-5][0-9]))?",
    re.IGNORECASE,
)
_ISO_DURATION = re.compile(
    rf"(-?)P(?=.)(?:(-?[0-9]{{1,9}})D)?(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
)
# pandas and Python count the days with their sign, and the rest forwards from there.
_PLAIN_DURATION = re.compile(
    r"(?=.)(?:(-)(?=[0-9]+:))?(?:(-?[0-9]{1,9}) days?,? ?\+?)?"
    r"(?:([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?))?"
)
_SEXAGESIMAL = re.compile(r"-?[0-9]+(:[0-5][0-9]){1,2}(\.[0-9]+)?")
_FEW = 10  # distinct values, which make good categories whatever they mean

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def as_clock(cell: object) -> float | None:
    """Seconds since midnight for a time of day, else None. One with an offset is taken to UTC."""
    text = cell.isoformat() if isinstance(cell, time) else cell
    found = _CLOCK.fullmatch(text.strip()) if isinstance(text, str) else None
    if found is None:
        return None
    hours, minutes, seconds, half, sign, *offset = found.groups()
    hour, ahead = int(hours), int(offset[0] or 0) * 60 + int(offset[1] or 0)
    if half:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (half.lower() == "p")
    minute = hour * 60 + int(minutes) - (-ahead if sign == "-" else ahead)
    return (minute * 60 + float(seconds or 0)) % DAY


def clock_text(seconds: float) -> str:
    microseconds = round(seconds % DAY * 1e6) % round(DAY * 1e6)
    return str(timedelta(microseconds=microseconds)).zfill(8 if microseconds % 10**6 == 0 else 15)


def as_seconds(cell: object) -> float | None:
    """The length of a duration, else None. Months and years have no length."""
    if isinstance(cell, timedelta):
        return cell / timedelta(seconds=1)
    if isinstance(cell, np.timedelta64):
        calendar = np.datetime_data(cell.dtype)[0] in ("Y", "M", "generic")
        return None if calendar else float(cell / np.timedelta64(1, "s"))
    if not isinstance(cell, str):
        return None
    found = _ISO_DURATION.fullmatch(cell.strip()) or _PLAIN_DURATION.fullmatch(cell.strip())
    if found is None:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    return (days * DAY + hours * 3600 + minutes * 60 + seconds) * (-1 if found[1] else 1)


def duration_text(seconds: float) -> str:
    """In ISO 8601, which cannot be taken for a time of day or for a plain number."""
    return f"{'-' * (seconds < 0)}PT{np.format_float_positional(abs(seconds), trim='-')}S"


def looks_like_time(text: str) -> bool:
    readable = as_clock(text) is not None or as_seconds(text) is not None
    return readable or bool(_SEXAGESIMAL.fullmatch(text))


def refuse_unclear_times(name: str, texts: Collection[object]) -> None:
    """For distinct cells that are neither times of day nor durations, like 45:10."""
    if len(texts) > _FEW and all(_SEXAGESIMAL.fullmatch(str(text).strip()) for text in texts):
        unclear = next(text for text in texts if as_seconds(text) is None)
        raise InputError(
            f"Column {name!r}: {unclear!r} may be hours and minutes, or minutes and seconds. "
            "Write durations as 0:45:10, or declare the column as categories."
        )


def period_starts(ordinals: Floats, description: str | bytes) -> Array:
    """The first moments of pandas' periods, which Arrow stores as counts and a frequency."""
    unit, _, anchor = json.loads(description)["freq"].lstrip("0123456789").partition("-")
    count = np.nan_to_num(ordinals).astype(np.int64)
    if months := {"Y": 12, "A": 12, "Q": 3}.get(unit):  # a fiscal year is named after its end
        count, unit = count * months + _MONTHS.index(anchor or "DEC") - 11, "M"
    elif unit == "W":
        count, unit = count * 7 + _WEEKDAYS.index(anchor or "SUN") - 10, "D"
    elif unit == "B":
        count, unit = (count + 3) // 5 * 7 + (count + 3) % 5 - 3, "D"
    starts = count.astype(f"datetime64[{_UNITS.get(unit, unit)}]").astype("datetime64[us]")
    return np.where(np.isnan(ordinals), np.datetime64("NaT", "us"), starts)
