"""Columns of times of day."""

import re
from datetime import time, timedelta
from typing import final

from demur.core.data.cells import DAY
from demur.core.data.kinds.base import Feature, QuantityKind, TrainingColumn, phase_features

# 13:08, 13:08:30.5, 1:08 pm, 13:08Z or 13:08+05:30. The hour 24 is allowed only for midnight.
_TIME = re.compile(
    r"(?P<hour>[01]?[0-9]|2[0-3]|24(?=[0:.]+$)):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?\s*"
    r"(?:(?P<half>[ap])\.?m\.?|z"
    r"|(?P<sign>[+-])(?P<offset_hours>[01][0-9]):?(?P<offset_minutes>[0-5][0-9]))?",
    re.IGNORECASE,
)


@final
class TimeOfDay(QuantityKind):
    """A time on the clock, with no date. The cell is the number of seconds since midnight."""

    code = 4
    name = "time of day"
    plural = "times"
    expected = "a time of day such as 13:08"
    moves_with_time = True

    def parse(self, value: object) -> float | None:
        """Return the seconds since midnight for a `time`, or for a text such as 13:08."""
        return as_clock(value)

    def write(self, cell: float) -> str:
        """Return the time as 13:08:00."""
        return clock_text(cell)

    def show(self, cell: float) -> str:
        """Return the time as 13:08:00."""
        return clock_text(cell)

    def features(self, column: TrainingColumn) -> list[Feature]:
        """Return the phase of the day, so that 23:59 lies next to 00:01."""
        return phase_features(column.position, DAY)


TIME_OF_DAY = TimeOfDay()


def as_clock(value: object) -> float | None:
    """Return the seconds since midnight for a time of day, and None for anything else.

    A time with an offset, such as 13:08+05:30, is converted to UTC.
    """
    text = value.isoformat() if isinstance(value, time) else value
    match = _TIME.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None:
        return None
    hour = int(match["hour"])
    if match["half"]:
        if hour > 12:
            return None
        hour %= 12
        if match["half"].lower() == "p":
            hour += 12
    minutes = hour * 60 + int(match["minute"])
    if match["sign"]:
        offset = int(match["offset_hours"]) * 60 + int(match["offset_minutes"])
        minutes += offset if match["sign"] == "-" else -offset
    return (minutes * 60 + float(match["second"] or 0)) % DAY


def clock_text(seconds: float) -> str:
    """Write seconds since midnight as 09:30:00, or as 09:30:00.250000 if there is a fraction."""
    microseconds = round(seconds % DAY * 1e6) % round(DAY * 1e6)
    hours, rest = str(timedelta(microseconds=microseconds)).split(":", 1)
    return f"{hours.zfill(2)}:{rest}"
