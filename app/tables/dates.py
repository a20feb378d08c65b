"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/24 9:30 PM, 31 Jan 2024."""

import re
from collections.abc import Sequence

from demur.core.data.cells import as_days

_TIME = r"(?:,?[ T]+\d{1,2}:\d\d.{0,24})?"
_EITHER = re.compile(
    rf"(\d\d?)([/-]|\.(?=\d\d?\.\d{{4}}|\d\d\.\d\d))(\d\d?)\2(\d{{4}}|\d\d){_TIME}"
)
_MONTH = r"[A-Za-z]{3,9}\.?"
_CLEAR = re.compile(
    rf"(?:\d{{4}}([/.-])\d\d?\1\d\d?"
    rf"|(?:[A-Za-z]{{3,9}},? )?\d\d?[ -]{_MONTH}[ -](?:\d{{4}}|\d\d)"
    rf"|(?:[A-Za-z]{{3,9}},? )?{_MONTH} \d\d?,? \d{{4}}){_TIME}"
)


def shown_order(texts: Sequence[str]) -> str | None:
    """dmy or mdy, if the dates show which."""
    found = list(filter(None, map(_EITHER.fullmatch, texts)))
    days_first = sum(int(match[1]) > 12 or match[2] == "." for match in found)
    months_first = sum(int(match[3]) > 12 for match in found)
    if days_first == months_first == 0:
        return None
    return "dmy" if days_first >= months_first else "mdy"


def is_ambiguous(text: str) -> bool:
    """Like 01/02/2024, which is two different days."""
    match = _EITHER.fullmatch(text)
    return match is not None and int(match[1]) != int(match[3])


def days_of(text: str, order: str | None) -> float | None:
    """Days since 1970; None if the text is no date."""
    days = as_days(text)
    either = _EITHER.fullmatch(text)
    if days is not None or not (either or _CLEAR.fullmatch(text)):
        return days
    if either and int(either[3 if order == "dmy" else 1]) > 12:
        return None  # dateutil would swap day and month for this row alone
    from dateutil import parser

    try:
        return as_days(parser.parse(text, dayfirst=bool(either) and order == "dmy", tzinfos=_zone))
    except (ValueError, OverflowError):
        return None


def _zone(name: str | None, offset: int | None) -> int | None:
    """A name like CST means several zones. dateutil would ignore it, or take the host's."""
    if name and offset is None:
        raise ValueError(f"{name} has no offset")
    return offset
