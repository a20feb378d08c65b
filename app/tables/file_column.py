"""One column of a file: its cells as text or as dates, and the errors that point at them."""

import shlex
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from demur.app.tables import dates
from demur.app.tables.grid import Block
from demur.app.tables.numbers import is_missing
from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Array, Flags, Floats
from demur.core.data.cells import BOOLEAN_WORDS, DAY, DEFUSED, Vocabulary, quoted
from demur.core.data.detection import RawColumn, ValueCounts
from demur.core.data.kinds import DATE, NUMBER, QuantityKind
from demur.core.errors import InputError

_PROBED_CELLS = 500  # from the top of a column, which are enough for a first look at it
_PROBED_TEXTS = 20  # of the distinct ones among them, since each is parsed in Python
_MOST_BOOLEAN_SPELLINGS = 6  # true, True and TRUE, and the same for false
_A_DATE = "a date such as 2024-01-31"  # a file's dates need not be in ISO 8601


class DateReading(NamedTuple):
    """A column read as dates."""

    days: Floats  # [rows], since 1970; NaN where a cell is missing or unparseable
    unparseable: Flags  # [rows]: the cells that are neither dates nor missing
    ambiguous: Flags  # [rows]: dates like 01/02/2024, if nothing tells their order


class FileColumn:
    """The column at position `j` of a batch of rows, whose first row is the file's `first_row`."""

    def __init__(
        self, block: Block, j: int, name: str, options: ReadOptions, first_row: int
    ) -> None:
        self.name = name
        self._block = block
        self._j = j
        self._options = options
        self._first_row = first_row

    @cached_property
    def cells(self) -> pl.Series:
        """Every cell as the file writes it, with null for an empty one."""
        return self._block.column(self._j)

    @cached_property
    def texts(self) -> pl.Series:
        """The tidied cells, with null for any word that marks a missing value."""
        return self.tidied(missing_words=True)

    @cached_property
    def sample(self) -> list[str]:
        """A few distinct cells from the top of the column."""
        return sample_of(self.cells)

    def tidied(self, missing_words: bool) -> pl.Series:
        """Return the cells without padding, and spelled alike whichever program saved them.

        With `missing_words`, a word such as NA becomes null, as an empty cell always does.
        """
        texts = self.cells.str.strip_chars().str.normalize("NFC").replace("", None)
        texts = texts.str.replace_all(DEFUSED, "${1}${2}")
        if missing_words:
            texts = self._without_missing_words(texts)
        distinct = texts.drop_nulls().unique()
        if len(distinct) > _MOST_BOOLEAN_SPELLINGS:
            return texts
        are_booleans = all(text.lower() in BOOLEAN_WORDS for text in distinct)
        return texts.str.to_lowercase() if are_booleans else texts

    def _without_missing_words(self, texts: pl.Series) -> pl.Series:
        """Return the texts with null in place of each word that marks a missing value."""
        return texts.set(pl.Series(is_missing(texts, self._options)), None)

    def rows_of_words(self, words: Vocabulary) -> Flags:
        """Return a mask [rows] of the cells that are among `words`. A plain number never is."""
        distinct = self.texts.drop_nulls().unique()
        not_numbers = distinct.filter(distinct.cast(pl.Float64, strict=False).is_null())
        listed = [text for text in not_numbers if words.find(text) is not None]
        return self.texts.is_in(listed).fill_null(False).to_numpy()

    def looks_like_dates(self) -> bool:
        """Return whether any cell of the sample is a date, in either order of day and month."""
        return any(
            dates.days_of(text, order) is not None for text in self.sample for order in dates.ORDERS
        )

    def shown_date_order(self) -> str | None:
        """Return "dmy" or "mdy" if the column holds dates that show their order, or else None."""
        return dates.shown_order(_distinct(self.cells)) if self.looks_like_dates() else None

    def read_dates(self, file_order: str | None) -> DateReading:
        """Read the cells as dates.

        The order of day and month is the one that the user named, or else the one that this column
        shows, or else `file_order`, which another column has shown.
        """
        cells = self._without_missing_words(self.cells.str.strip_chars())
        distinct = _distinct(cells)
        order = self._options.date_order or dates.shown_order(distinct) or file_order
        days_by_text = {text: dates.days_of(text, order) for text in distinct}
        texts = cells.to_list()
        days = np.array([days_by_text.get(text) for text in texts], np.float64)
        ambiguous = np.zeros(len(texts), np.bool_)
        if order is None and any(map(dates.is_ambiguous, distinct)):
            ambiguous = np.array([dates.is_ambiguous(text or "") for text in texts])
        return DateReading(days, np.isnan(days) & cells.is_not_null().to_numpy(), ambiguous)

    def checked_dates(self, reading: DateReading) -> Array:
        """Return the dates as `datetime64`, or refuse the first unparseable or ambiguous one."""
        if reading.unparseable.any():
            raise self.unparseable_error(reading.unparseable, _A_DATE)
        if reading.ambiguous.any():
            flag = self._options.flag
            raise InputError(
                f"{self.cite(reading.ambiguous)} may have the day or the month first. "
                f"Pass {flag('date_order', 'dmy')} or {flag('date_order', 'mdy')}."
            )
        return np.asarray((reading.days * DAY * 1e6).round().astype("datetime64[us]"))

    def check_numbers(self, unparseable: Flags, ambiguous: Flags) -> None:
        """Refuse the first cell that is no number, or else the first whose decimal mark is open."""
        if unparseable.any():
            raise self.unparseable_error(unparseable, NUMBER.expected)
        if ambiguous.any():
            flag = self._options.flag
            raise InputError(
                f"{self.cite(ambiguous)} may be a fraction or thousands. Name the decimal "
                f"mark: {flag('decimal', 'point')} or {flag('decimal', 'comma')}."
            )

    def cite(self, rows: Flags) -> str:
        """Return the start of an error about the first selected row: Row 3, column 'a': 'x'."""
        row = int(np.argmax(rows))
        return f"Row {self._first_row + row}, column {self.name!r}: {quoted(self.cells[row])}"

    def unparseable_error(self, rows: Flags, expected: str, advice: str = "") -> InputError:
        """Return the error for rows that do not hold what is `expected`, with any more advice."""
        message = (
            f"{self.cite(rows)} is not {expected}. Correct it or leave it empty, or pass "
            f"{self._options.flag('missing', 'WORD')} if it marks a missing value{advice}."
        )
        if rows[0] and self._first_row == 1:
            message += " If this row holds units, delete it."
        return InputError(message)

    @property
    def text_advice(self) -> str:
        """The end of a sentence that offers `--text`. A URL has no such option."""
        if self._options.in_url:
            return ""
        return f", or pass --text {shlex.quote(self.name)} if the column holds categories"


class RawFileColumn(RawColumn):
    """A file's column as the rules in `demur.core.data.detection` see it.

    Numbers and dates are read in all the ways in which files spell them. Every other kind parses
    the cells as they are written.

    The reader has made two masks [rows] for all columns at once: `codes` marks cells such as 007,
    and `unparseable_numbers` those that are neither numbers nor missing. `file_order` is the order
    of day and month that any column of the file shows.
    """

    def __init__(
        self, column: FileColumn, codes: Flags, unparseable_numbers: Flags, file_order: str | None
    ) -> None:
        self.name = column.name
        self._column = column
        self._codes = codes
        self._unparseable_numbers = unparseable_numbers
        self._file_order = file_order

    @cached_property
    def dates(self) -> DateReading:
        """The column read as dates."""
        return self._column.read_dates(self._file_order)

    def holds_codes(self) -> bool:
        """Return whether any cell is a code."""
        return bool(self._codes.any())

    def present_rows(self) -> Flags:
        """Return a mask of the cells that are not missing."""
        return self._column.texts.is_not_null().to_numpy()

    def unreadable_rows(self, kind: QuantityKind) -> Flags | None:
        """Return a mask of the cells that are not of this kind, or None if no sampled cell is."""
        if kind is NUMBER:
            return self._unparseable_numbers
        if kind is DATE:
            return self.dates.unparseable if self._column.looks_like_dates() else None
        if not any(map(kind.resembles, self._column.sample)):
            return None
        texts = self._column.texts
        unreadable = [text for text in texts.drop_nulls().unique() if kind.parse(text) is None]
        return texts.is_in(unreadable).fill_null(False).to_numpy()

    def count_values(self, rows: Flags) -> ValueCounts:
        """Count the distinct texts in the rows that the mask selects."""
        texts = self._column.texts.filter(rows)
        counts = texts.unique_counts().to_numpy().astype(np.int64)
        return ValueCounts(texts.unique(maintain_order=True).to_list(), counts)

    def rows_with(self, values: list[Any]) -> Flags:
        """Return a mask of the rows that hold one of these texts."""
        return self._column.texts.is_in(values).fill_null(False).to_numpy()

    def cite(self, rows: Flags) -> str:
        """Return the number, the column and the cell of the first selected row."""
        return self._column.cite(rows)

    def refusal(self, message: str) -> InputError:
        """Return the error, with the option that declares the column as categories."""
        return InputError(f"{message} --text {shlex.quote(self.name)} does that.")

    def slip_error(self, kind: QuantityKind, rows: Flags) -> InputError:
        """Return the error for slips. Among numbers and dates they often mark missing values."""
        if kind not in (NUMBER, DATE):
            return super().slip_error(kind, rows)
        expected = _A_DATE if kind is DATE else kind.expected
        return self._column.unparseable_error(rows, expected, self._column.text_advice)

    def unit_error(self, rows: Flags) -> InputError:
        """Return the error for cells that hold numbers with a unit."""
        return InputError(
            f"{self.cite(rows)} is a number with a unit. "
            f"Move the unit to the header{self._column.text_advice}."
        )


def sample_of(cells: pl.Series) -> list[str]:
    """Return a few distinct cells from the top of a column, without their padding."""
    return _distinct(cells.drop_nulls().head(_PROBED_CELLS))[:_PROBED_TEXTS]


def _distinct(cells: pl.Series) -> list[str]:
    """Return the distinct cells that are not null, in order and without their padding."""
    return [text.strip() for text in cells.drop_nulls().unique(maintain_order=True)]
