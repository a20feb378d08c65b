"""The rules that decide which kind of column some values make.

They are the same for a frame in Python and for a file. All that differs is how values are spelled:
a file's reader also takes 1.234,5 for a number and 31.01.2024 for a date. So the rules look at a
column only through `RawColumn`, which each source of tables implements.
"""

import re
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Ints
from demur.core.data.cells import (
    LONG_INTEGER,
    as_number,
    as_text,
    fold,
    has_long_integers,
    is_missing,
    quoted,
)
from demur.core.data.kinds import CATEGORY, NUMBER, ColumnKind, QuantityKind, quantity_kinds
from demur.core.data.table import factorise
from demur.core.errors import InputError

# A code is made of digits, but would lose some as a number: 007, or 16 digits and more. The
# pattern is also valid in polars.
CODE = r"^\s*[+-]?(0[0-9]+|[0-9]{16,})\s*$"
_CODE = re.compile(CODE)
_LARGEST_CODE = 10**100  # a whole number beyond this is a mistake, which encoding reports

# Telling words among numbers or dates from categories such as 1, 2 and "more"
_RARE_SHARE = 0.01  # of the rows; words that are this rare make no categories of any values
_SMALL_SHARE = 1 - 0.9  # of the rows, so that over nine in ten are values
_VARIED = 4  # values are varied if there are more than so many for each word, and so many besides
_VERY_VARIED = 32  # distinct values for each word; so many are no categories, even beside "none"
_MOST_WORDS = 32  # each gets a feature; more are remarks, and new rows would bring yet others
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # #DIV/0! or #NAME?

# Numbers with a unit: 12 kg, 20°C or EUR 12
_WITH_UNIT = re.compile(
    r"[+-]?[0-9][0-9.,]*\s*(?P<unit>(?:[^\W\d_]|[°/²³]){1,12})\.?"
    r"|(?P<currency>[A-Z]{3}) [+-]?[0-9][0-9.,]*"
)
_MOST_CATEGORIES_WITH_UNITS = 10  # a few, like "36 months" and "60 months", make good categories
_PROBED_WORDS = 1000  # enough to tell the share that have a unit
_SHARE_WITHOUT_UNIT = 0.1  # of the distinct words; so many may be slips or notes
_MOST_UNITS = 2  # with more, the letters are part of a name, as in the seats 12A to 12F


class ValueCounts(NamedTuple):
    """The distinct values of some rows, in order of appearance, and how often each occurs."""

    values: list[Any]
    counts: Ints


class DetectedKind(NamedTuple):
    """A column's kind, with a mask [rows] of the words among its values if there are any."""

    kind: ColumnKind
    word_rows: Flags | None = None


class RawColumn(ABC):
    """A column whose kind is still to be decided. All masks have the shape [rows]."""

    name: str

    @abstractmethod
    def holds_codes(self) -> bool:
        """Return whether any value matches `CODE`, or is a whole number with as many digits."""

    @abstractmethod
    def present_rows(self) -> Flags:
        """Return a mask of the rows whose value is not missing."""

    @abstractmethod
    def unreadable_rows(self, kind: QuantityKind) -> Flags | None:
        """Return a mask of the values that are neither missing nor of this kind.

        None says that the column is plainly not of this kind.
        """

    @abstractmethod
    def count_values(self, rows: Flags) -> ValueCounts:
        """Count the distinct values in the rows that the mask selects."""

    @abstractmethod
    def rows_with(self, values: list[Any]) -> Flags:
        """Return a mask of the rows that hold one of these values, which `count_values` gave."""

    @abstractmethod
    def cite(self, rows: Flags) -> str:
        """Return the start of an error about the first selected row: Row 3, column 'a': 'x'."""

    def refusal(self, message: str) -> InputError:
        """Return the error for a message that ends by offering to declare categories."""
        return InputError(message)

    def slip_error(self, kind: QuantityKind, rows: Flags) -> InputError:
        """Return the error for rows that hold slips, in a column that is otherwise of one kind."""
        return self.refusal(
            f"{self.cite(rows)} stands among {kind.plural}. Correct it or leave it empty, "
            "or declare the column as categories."
        )

    def unit_error(self, rows: Flags) -> InputError:
        """Return the error for rows that hold numbers with a unit."""
        return self.refusal(
            f"{self.cite(rows)} is a number with a unit. Move the unit to the column's name, "
            "or declare the column as categories."
        )


def detect_kind(column: RawColumn) -> DetectedKind:
    """Return the first kind that can read all of a column's values, or all but a few words.

    Any other column is a `CATEGORY`. But one that was plainly meant to be a quantity is refused,
    since a model would learn next to nothing from it as categories, and nobody would notice.
    """
    if column.holds_codes():
        return DetectedKind(CATEGORY)
    unreadable_by_kind: dict[QuantityKind, Flags] = {}
    for kind in quantity_kinds():
        unreadable = column.unreadable_rows(kind)
        if unreadable is None:
            continue
        if not unreadable.any():
            return DetectedKind(kind)
        unreadable_by_kind[kind] = unreadable
    _refuse_unclear(column, list(unreadable_by_kind))
    if main_kind := _main_kind(column, unreadable_by_kind):
        _refuse_slips(column, main_kind, unreadable_by_kind[main_kind])
        return DetectedKind(main_kind, unreadable_by_kind[main_kind])
    _refuse_units(column, unreadable_by_kind[NUMBER])
    return DetectedKind(CATEGORY)


def _refuse_unclear(column: RawColumn, kinds: list[QuantityKind]) -> None:
    """Raise an error if one of the kinds knows the values, but cannot tell what they mean."""
    values = column.count_values(column.present_rows()).values
    for kind in kinds:
        if problem := kind.describe_unclear(values):
            raise column.refusal(
                f"Column {column.name!r}: {problem}, or declare the column as categories."
            )


def _main_kind(
    column: RawColumn, unreadable_by_kind: dict[QuantityKind, Flags]
) -> QuantityKind | None:
    """Return the kind that reads the most of a column, if it leaves only a few words."""
    for kind, unreadable in sorted(unreadable_by_kind.items(), key=lambda item: item[1].sum()):
        readable = column.present_rows() & ~unreadable
        if not readable.any():
            continue
        if _are_few(column.count_values(readable).counts, column.count_values(unreadable).counts):
            return kind
    return None


def _refuse_slips(column: RawColumn, kind: QuantityKind, word_rows: Flags) -> None:
    """Raise an error if the words in the rows of a mask are mistakes, and no values of their own.

    Those are miswritten values, a row of units, a repeated header, and very many different words.
    """
    words, counts = column.count_values(word_rows)
    if len(words) > _MOST_WORDS:
        raise column.slip_error(kind, word_rows)
    slips = [word for word in words if _is_slip(word, kind, column.name)]
    # If the first row has a word, that is the first to appear. A unit is in no other row.
    if word_rows[0] and counts[0] == 1 and not as_text(words[0]).lstrip().startswith(("<", ">")):
        slips.append(words[0])
    if slips:
        raise column.slip_error(kind, column.rows_with(slips))


def _is_slip(word: object, kind: QuantityKind, column_name: str) -> bool:
    """Return whether a word is a miswritten value, a failed formula, the header, or no text."""
    if not isinstance(word, str) and as_number(word) is None:
        return True
    text = as_text(word).strip()
    if _SPREADSHEET_ERROR.fullmatch(text):
        return True
    return kind.is_miswritten(text) or fold(text) == fold(column_name)


def _are_few(value_counts: Ints, word_counts: Ints) -> bool:
    """Return whether some words are few beside the values, so that not all are categories.

    The arguments say how often each distinct value and each distinct word occurs.
    """
    word_share = word_counts.sum() / (word_counts.sum() + value_counts.sum())
    if word_share <= _RARE_SHARE:
        return True
    values_are_varied = len(value_counts) > _VARIED * len(word_counts) + _VARIED
    if word_share <= _SMALL_SHARE:
        return bool(values_are_varied or word_counts.sum() == 1)
    return len(value_counts) > _VERY_VARIED * len(word_counts)


def _refuse_units(column: RawColumn, word_rows: Flags) -> None:
    """Raise an error if the values that are no numbers are many numbers with the same unit."""
    words = [str(word).strip() for word in column.count_values(word_rows).values[:_PROBED_WORDS]]
    if len(words) <= _MOST_CATEGORIES_WITH_UNITS:
        return
    matches = [match for match in map(_WITH_UNIT.fullmatch, words) if match]
    units = {match["unit"] or match["currency"] for match in matches}
    if len(words) - len(matches) > _SHARE_WITHOUT_UNIT * len(words) or len(units) > _MOST_UNITS:
        return
    # The unit may belong to another kind, as in the duration "3 days".
    if not any(kind.resembles(matches[0].string) for kind in quantity_kinds()):
        raise column.unit_error(word_rows)


class ArrayColumn(RawColumn):
    """A column of Python objects or strings, which are read just as a request's values are."""

    def __init__(self, name: str, values: Array) -> None:
        self.name = name
        # Each distinct value is looked at once. `_places` [rows] leads from a row to its value.
        self._distinct, self._places = factorise(values.tolist(), name)
        self._is_present = np.array([not is_missing(value) for value in self._distinct], np.bool_)

    def holds_codes(self) -> bool:
        """Return whether any of the values is a code."""
        return any(map(_is_code, self._distinct))

    def present_rows(self) -> Flags:
        """Return a mask of the rows whose value is not missing."""
        return np.asarray(self._is_present[self._places])

    def unreadable_rows(self, kind: QuantityKind) -> Flags | None:
        """Return a mask of the values that `kind` cannot parse. An empty column holds numbers."""
        if kind is not NUMBER and not self._is_present.any():
            return None
        unreadable = [
            is_present and kind.parse(value) is None
            for value, is_present in zip(self._distinct, self._is_present, strict=True)
        ]
        return np.asarray(np.array(unreadable, np.bool_)[self._places])

    def count_values(self, rows: Flags) -> ValueCounts:
        """Count the distinct values in the rows that the mask selects."""
        counts = np.bincount(self._places[rows])
        places = np.flatnonzero(counts)
        return ValueCounts([self._distinct[place] for place in places.tolist()], counts[places])

    def rows_with(self, values: list[Any]) -> Flags:
        """Return a mask of the rows that hold one of these values, which `count_values` gave."""
        # The values are compared by identity, since True equals 1.
        wanted = set(map(id, values))
        return np.asarray(np.array([id(value) in wanted for value in self._distinct])[self._places])

    def cite(self, rows: Flags) -> str:
        """Return the number, the column and the value of the first selected row."""
        row = int(np.argmax(rows))
        return f"Row {row + 1}, column {self.name!r}: {quoted(self._distinct[self._places[row]])}"


def kind_of_dtype(values: Array) -> QuantityKind | None:
    """Return the kind that an array's type settles, or None if its values must be looked at."""
    if values.dtype.kind in "iu" and has_long_integers(values):
        return None
    for kind in quantity_kinds():
        if values.dtype.kind in kind.dtype_kinds:
            return kind
    return None


def _is_code(value: object) -> bool:
    """Return whether a value is made of digits, but would lose some of them as a number."""
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return LONG_INTEGER <= abs(int(value)) < _LARGEST_CODE
    return isinstance(value, str | Decimal) and bool(_CODE.match(str(value)))
