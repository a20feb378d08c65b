"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/24 9:30 PM, 31 Jan 2024."""

import re
from collections.abc import Sequence

from demur.core.data.kinds.date import as_days

ORDERS = ("dmy", "mdy")  # the day first, or the month first
_LAST_MONTH = 12

_TIME = r"(?:,?[ T]+\d{1,2}:\d\d.{0,24})?"
# Digits alone, in which either the day or the month may come first. With points, there must be
# enough digits to tell the date from a version such as 1.2.10.
_IN_EITHER_ORDER = re.compile(
    r"(?P<first>\d\d?)(?P<mark>[/-]|\.(?=\d\d?\.\d{4}|\d\d\.\d\d))(?P<second>\d\d?)(?P=mark)"
    rf"(?:\d{{4}}|\d\d){_TIME}"
)
_MONTH = r"[A-Za-z]{3,9}\.?"
_WEEKDAY = r"(?:[A-Za-z]{3,9},? )?"
_IN_CLEAR_ORDER = re.compile(
    r"(?:\d{4}([/.-])\d\d?\1\d\d?"  # 2024/1/31
    rf"|{_WEEKDAY}\d\d?[ -]{_MONTH}[ -](?:\d{{4}}|\d\d)"  # 31 Jan 2024
    rf"|{_WEEKDAY}{_MONTH} \d\d?,? \d{{4}}){_TIME}"  # Jan 31, 2024
)


def shown_order(texts: Sequence[str]) -> str | None:
    """Return "dmy" or "mdy" if the dates show whether the day or the month is first, or else None.

    A number above 12 must be a day, and dates with points have the day first. The majority wins.
    """
    matches = [match for match in map(_IN_EITHER_ORDER.fullmatch, texts) if match]
    day_first = sum(int(match["first"]) > _LAST_MONTH or match["mark"] == "." for match in matches)
    month_first = sum(int(match["second"]) > _LAST_MONTH for match in matches)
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
    days = as_days(text)
    if days is not None:
        return days
    day_first = False
    if match := _IN_EITHER_ORDER.fullmatch(text):
        day_first = order == "dmy"
        month = int(match["second"] if day_first else match["first"])
        if month > _LAST_MONTH:
            return None  # dateutil would swap day and month for this row alone
    elif not _IN_CLEAR_ORDER.fullmatch(text):
        return None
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
