"""Columns of durations."""

import re
from collections.abc import Collection
from datetime import timedelta
from typing import final

import numpy as np

from demur.core.data.cells import DAY
from demur.core.data.kinds.base import QuantityKind

# Both spellings have the same five groups: the sign, days, hours, minutes and seconds.
_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]*)?)"
_ISO_DURATION = re.compile(  # P1DT2H30M
    rf"(-?)P(?=.)(?:(-?[0-9]{{1,9}})D)?(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
)
# pandas and Python count the days with their sign, and the rest forwards from there.
_PLAIN_DURATION = re.compile(  # 2:30:00, or -1 days +23:00:00
    r"(?=.)(?:(-)(?=[0-9]+:))?(?:(-?[0-9]{1,9}) days?,? ?\+?)?"
    r"(?:([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?))?"
)
_DIGITS_WITH_COLONS = re.compile(r"-?[0-9]+(:[0-5][0-9]){1,2}(\.[0-9]+)?")  # 45:10 or 0:45:10
_MOST_UNCLEAR_VALUES = 10  # so few distinct values make good categories, whatever they mean


@final
class Duration(QuantityKind):
    """A length of time. The cell is the number of seconds."""

    code = 3
    name = "duration"
    plural = "durations"
    expected = "a duration such as 1:30:00, or a number of seconds"
    dtype_kinds = "m"
    is_plain_number = True

    def parse(self, value: object) -> float | None:
        """Return the seconds in a `timedelta`, or in a text such as 1:30:00 or PT90M."""
        return as_seconds(value)

    def write(self, cell: float) -> float:
        """Return the seconds as a Python float."""
        return float(cell)

    def show(self, cell: float) -> str:
        """Return the seconds with their unit."""
        return f"{cell:.7g} s"

    def resembles(self, text: str) -> bool:
        """Return whether a text is a duration, or is like 45:10, whose units are unclear."""
        return as_seconds(text) is not None or bool(_DIGITS_WITH_COLONS.fullmatch(text))

    def describe_unclear(self, distinct_values: Collection[object]) -> str | None:
        """Return an error's text if the column has many values like 45:10, or else None.

        It is asked only about columns in which some value is no duration.
        """
        if len(distinct_values) <= _MOST_UNCLEAR_VALUES:
            return None
        if not all(_DIGITS_WITH_COLONS.fullmatch(str(value).strip()) for value in distinct_values):
            return None
        unclear = next(value for value in distinct_values if as_seconds(value) is None)
        return (
            f"{unclear!r} may be hours and minutes, or minutes and seconds. "
            "Write durations as 0:45:10"
        )


DURATION = Duration()


def as_seconds(value: object) -> float | None:
    """Return the seconds in a duration, and None for anything else.

    Months and years also give None, since they have no fixed length.
    """
    if isinstance(value, timedelta):
        return value / timedelta(seconds=1)
    if isinstance(value, np.timedelta64):
        unit, _ = np.datetime_data(value.dtype)
        return None if unit in ("Y", "M", "generic") else float(value / np.timedelta64(1, "s"))
    if not isinstance(value, str):
        return None
    match = _ISO_DURATION.fullmatch(value.strip()) or _PLAIN_DURATION.fullmatch(value.strip())
    if match is None:
        return None
    minus, *amounts = match.groups()
    days, hours, minutes, seconds = (float(amount or 0) for amount in amounts)
    total = days * DAY + hours * 3600 + minutes * 60 + seconds
    return -total if minus else total


def duration_text(seconds: float) -> str:
    """Write seconds in ISO 8601, as PT90S, which cannot be taken for a time of day or a number."""
    sign = "-" if seconds < 0 else ""
    return f"{sign}PT{np.format_float_positional(abs(seconds), trim='-')}S"
