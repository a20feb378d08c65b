"""What one value of a table means, whether it is a number, is text or is missing."""

import math
import re
import unicodedata

import numpy as np

from demur.core.arrays import Array

DAY = 86400.0  # seconds
LONG_INTEGER = 10**15  # the first with 16 digits, of which a float may lose some
BOOLEAN_WORDS = frozenset({"true", "false"})
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
# The apostrophe that keeps a spreadsheet from running a cell, as in '-ve, is no part of the text.
# The two groups are what stands before and after it.
DEFUSED = r"(^|[;\t\r\n][\s\x22]*)'(\s*[=+\-@])"

_NUMBER = re.compile(
    r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE
)
_PADDED = re.compile(r"[+-]?0[0-9]+")
_PRINTED_BYTES = re.compile(r"b'([^'\\]*)'")  # how pandas writes bytes into a text file
_NOT_NUMBERS = (bool, np.bool_, np.timedelta64, np.datetime64)  # although `float` may take them
_EXACT_INTEGERS = 2**53  # a float holds every whole number up to this
_LONGEST_QUOTE = 60  # characters, which keeps an error message readable


def is_missing(cell: object) -> bool:
    """Say whether a value is missing: None, NaN, NaT, NA, a masked value, or a word like "n/a"."""
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING_WORDS
    return cell is None or type(cell).__name__ in ("NAType", "MaskedConstant") or cell != cell


def is_padded(cell: object) -> bool:
    """Return whether a value is a text like "007", whose zeros a number would have lost."""
    return isinstance(cell, str) and bool(_PADDED.fullmatch(cell.strip()))


def has_long_integers(numbers: Array) -> bool:
    """Return whether any number in an array has 16 digits or more before its point."""
    # Unlike `max` and `min`, these two pass over NaN.
    largest = np.fmax.reduce(numbers, axis=None, initial=0)
    smallest = np.fmin.reduce(numbers, axis=None, initial=0)
    return max(float(largest), -float(smallest)) >= LONG_INTEGER


def as_number(cell: object) -> float | None:
    """Return a value as a float, or None if it is no number. True, false and times are none."""
    if isinstance(cell, _NOT_NUMBERS):
        return None
    if isinstance(cell, str):
        return float(cell) if _NUMBER.fullmatch(cell.strip()) else None
    try:
        return float(cell)  # type: ignore[arg-type]
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None


def as_text(cell: object) -> str:
    """Return a value as text. It is spelled as in JSON, except that 1.0 becomes "1"."""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def fold(text: str) -> str:
    """Return a key that is the same for all spellings of one name.

    Spellings may differ in case, spacing, quoting, Unicode form or the way a number is written.
    So " Red" and "RED" have one key, and so do "1.0" and "1", but "01" has another.
    """
    text = unicodedata.normalize("NFKC", text)
    if "'" in text:
        printed = _PRINTED_BYTES.fullmatch(text)
        text = printed[1] if printed else re.sub(DEFUSED, r"\1\2", text)
    number = None if is_padded(text) else as_number(text)
    if number is not None and abs(number) < _EXACT_INTEGERS:
        return as_text(number)
    return " ".join(text.split()).casefold()


class Vocabulary:
    """A list of names, in which a name can be found even if it is spelled a little differently.

    `exact` maps each name, as it is spelled in the list, to its position.
    """

    def __init__(self, names: tuple[str, ...] | list[str]) -> None:
        self.exact = {name: position for position, name in enumerate(names)}
        self._folded: dict[str, int | None] | None = None  # most vocabularies never need it

    def find(self, name: str) -> int | None:
        """Return the position of `name`, or else of the only name that folds alike, or None."""
        if name in self.exact:
            return self.exact[name]
        if self._folded is None:
            self._folded = self._fold_names()
        return self._folded.get(fold(name))

    def _fold_names(self) -> dict[str, int | None]:
        """Map each folded name to its position, or to None if several names fold to it."""
        positions: dict[str, int | None] = {}
        for name, position in self.exact.items():
            key = fold(name)
            positions[key] = None if key in positions else position
        if positions.keys() <= BOOLEAN_WORDS:  # many programs write these as 1 and 0
            positions |= {"1": positions.get("true"), "0": positions.get("false")}
        elif positions.keys() <= {"0", "1"}:
            positions |= {"true": positions.get("1"), "false": positions.get("0")}
        return positions


def quoted(cell: object) -> str:
    """Return a value's `repr` for an error message, cut short if it is long."""
    text = repr(cell.item() if isinstance(cell, np.generic) else cell)
    if len(text) <= _LONGEST_QUOTE:
        return text
    return text[: _LONGEST_QUOTE - len("...")] + "..."
