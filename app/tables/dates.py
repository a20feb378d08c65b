"""Dates in a file, where the day or the month may come first: 31.01.2024 or 1/31/24 9:30 PM."""

import re
from collections.abc import Sequence

from demur.core.data.kinds.date import DATE, OPTIONAL_TIME, days_of_written_date

ORDERS = ("dmy", "mdy")  # the day first, or the month first
_LAST_MONTH = 12

# Digits alone, in which either the day or the month may come first. With points, there must be
# enough digits to tell the date from a version such as 1.2.10.
_IN_EITHER_ORDER = re.compile(
    r"(?P<first>\d\d?)(?P<mark>[/-]|\.(?=\d\d?\.\d{4}|\d\d\.\d\d))(?P<second>\d\d?)(?P=mark)"
    rf"(?:\d{{4}}|\d\d){OPTIONAL_TIME}"
)


def shown_order(texts: Sequence[str]) -> str | None:
    """Return "dmy" or "mdy" if the dates show whether the day or the month is first, or else None.

    Each date has one vote. A number above 12 must be a day. Without one, a date with dots votes
    for the day first, as is the custom. The majority wins, and a draw puts the day first.
    """
    day_first = month_first = 0
    for match in filter(None, map(_IN_EITHER_ORDER.fullmatch, texts)):
        if int(match["second"]) > _LAST_MONTH:
            month_first += 1
        elif int(match["first"]) > _LAST_MONTH or match["mark"] == ".":
            day_first += 1
    if day_first == month_first == 0:
        return None
    return "dmy" if day_first >= month_first else "mdy"


def is_ambiguous(text: str) -> bool:
    """Return whether a date depends on the order of day and month, as 01/02/2024 does."""
    match = _IN_EITHER_ORDER.fullmatch(text)
    return match is not None and int(match["first"]) != int(match["second"])


def days_of(text: str, order: str | None) -> float | None:
    """Return a date as days since 1970, or None if the text is no date.

    Where the text leaves it open, the month comes first unless `order` is "dmy".
    """
    match = _IN_EITHER_ORDER.fullmatch(text)
    if match is None:
        return DATE.parse(text)
    day_first = order == "dmy"
    month = int(match["second"] if day_first else match["first"])
    if month > _LAST_MONTH:
        return None  # dateutil would swap day and month for this row alone
    return days_of_written_date(text, day_first)
