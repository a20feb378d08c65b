"""What one cell means, whether it arrives as a number, as text or as a gap."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime

import numpy as np

from demur.core.data.times import DAY as DAY

MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})

_NUMBER = re.compile(
    r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE
)
_PADDED = re.compile(r"[+-]?0[0-9]+")
# The apostrophe that keeps a spreadsheet from running a cell, as in '-ve, is no part of the text.
DEFUSED = r"(^|[;\t\r\n][\s\x22]*)'(\s*[=+\-@])"
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_PERIOD = re.compile(r"((?:1[89]|2[01])[0-9]{2})(?:-(0[1-9]|1[0-2])|[- ]?Q([1-4]))")
_WEEK = re.compile(rf"({_DATE.pattern})/{_DATE.pattern}")
_PRINTED_BYTES = re.compile(r"b'([^'\\]*)'")  # how pandas writes bytes into a text file
_NO_NUMBERS = (bool, np.bool_, np.timedelta64, np.datetime64)


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING_WORDS
    return cell is None or type(cell).__name__ in ("NAType", "MaskedConstant") or cell != cell


def is_padded(cell: object) -> bool:
    """Like 007: digits that are a name, since a number would have lost the zeros."""
    return isinstance(cell, str) and bool(_PADDED.fullmatch(cell.strip()))


def as_number(cell: object) -> float | None:
    """None if the cell is not a number. True, false and durations are not."""
    if isinstance(cell, _NO_NUMBERS):
        return None
    if isinstance(cell, str):
        return float(cell) if _NUMBER.fullmatch(cell.strip()) else None
    try:
        return float(cell)  # type: ignore[arg-type]
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None


def as_days(cell: object) -> float | None:
    """Days since 1970 for a date or ISO 8601 text, else None.

    No time zone means UTC, and a period stands for its first day.
    """
    cell = _first_day(cell.strip()) if isinstance(cell, str) else getattr(cell, "start_time", cell)
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, str) and _DATE.match(cell):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            return None
    if not isinstance(cell, date):
        return None
    moment = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY


def _first_day(text: str) -> str:
    """Of 2024-01, 2024Q1 or 2024-01-01/2024-01-07. Other text stays as it is."""
    if found := _PERIOD.fullmatch(text):
        return f"{found[1]}-{int(found[2] or 3 * int(found[3]) - 2):02}-01"
    return found[1] if (found := _WEEK.fullmatch(text)) else text


def date_text(days: float) -> str:
    moment = np.datetime64(round(days * DAY), "s")
    return str(moment).removesuffix("T00:00:00")


def as_text(cell: object) -> str:
    """The spelling that JSON would give, except that 1.0 is 1."""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def fold(text: str) -> str:
    """Equal for spellings that differ only in case, padding, quoting or Unicode or number form."""
    text = unicodedata.normalize("NFKC", text)
    if "'" in text:
        printed = _PRINTED_BYTES.fullmatch(text)
        text = printed[1] if printed else re.sub(DEFUSED, r"\1\2", text)
    number = None if is_padded(text) else as_number(text)
    exact = number is not None and abs(number) < 2**53
    return as_text(number) if exact else " ".join(text.split()).casefold()


class Vocabulary:
    """Finds a name's position: by its exact spelling, or by `fold` where that is unambiguous."""

    def __init__(self, names: tuple[str, ...] | list[str]) -> None:
        self.exact = {name: position for position, name in enumerate(names)}
        self._folded: dict[str, int | None] | None = None

    def find(self, name: str) -> int | None:
        if name in self.exact:
            return self.exact[name]
        if self._folded is None:
            folded: dict[str, int | None] = {}
            for known, position in self.exact.items():
                key = fold(known)
                folded[key] = None if key in folded else position
            if folded.keys() <= {"true", "false"}:
                folded |= {"1": folded.get("true"), "0": folded.get("false")}
            self._folded = folded
        return self._folded.get(fold(name))


def quoted(cell: object) -> str:
    """A cell for an error message, cut short."""
    text = repr(cell.item() if isinstance(cell, np.generic) else cell)
    return text if len(text) <= 60 else text[:57] + "..."
