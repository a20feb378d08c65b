"""Turn the cells of a file into typed arrays, as a data frame would hold them.

This only deals with how a file spells its cells. The kind of each column comes from a model's
schema, or in training from the rules in `demur.core.data.detection`.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from demur.app.tables.file_column import FileColumn, RawFileColumn, sample_of
from demur.app.tables.grid import Block, Grid
from demur.app.tables.numbers import NumberReader, Numbers
from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Array, Flags, Floats
from demur.core.data.cells import LONG_INTEGER
from demur.core.data.detection import CODE, detect_kind
from demur.core.data.flags import NUMBERS_BY_WORD
from demur.core.data.kinds import DATE, DURATION, NUMBER, ColumnKind, QuantityKind, quantity_kinds
from demur.core.data.schema import Schema
from demur.core.errors import InputError

_MOST_NOTES_ON_CODES = 5  # keeps the summary of a wide table short


class ColumnReader:
    """Reads the columns of one file, a batch of rows, or block, at a time.

    It remembers the decimal mark and the order of day and month that earlier blocks have shown.
    Whoever hands it the blocks keeps `first_row`, the number of a block's first row, up to date.
    """

    def __init__(self, grid: Grid, options: ReadOptions) -> None:
        self.names = grid.names
        self.options = options
        self.numbers = NumberReader(options, grid.decimal_point)
        self.first_row = 1
        self._notes = grid.notes
        self._declared_categories = grid.categories
        self._counts_days = grid.counts_days
        self._date_order = options.date_order

    def by_schema(self, block: Block, schema: Schema, places: Sequence[int | None]) -> list[Array]:
        """Return an array [rows] for each of the schema's columns, which stand at `places`.

        Numbers become floats and dates `datetime64`. The rest stay text, for their kinds to encode.
        A column whose place is None is missing in every row. One that has any of the schema's
        words among its numbers or dates becomes objects.
        """
        kinds = [
            (j, kind) for j, kind in zip(places, schema.column_kinds, strict=True) if j is not None
        ]
        self._refuse_faults(block, [j for j, _ in kinds])
        whole_block = block
        word_rows = self._rows_of_words(block, schema, places)
        for j, rows in word_rows.items():
            block = block.emptied(j, rows)
        numeric = [j for j, kind in kinds if self._is_written_as_numbers(block, j, kind)]
        numbers = self.as_numbers(block, numeric, flags=[places[j] for j in schema.flag_columns])
        typed = dict(zip(numeric, numbers, strict=True))
        date_columns = {j: self._column(block, j) for j, kind in kinds if kind is DATE}
        self._learn_date_order(date_columns.values())
        for j, column in date_columns.items():
            typed[j] = column.checked_dates(column.read_dates(self._date_order))
        for j in word_rows.keys() & typed.keys():
            typed[j] = typed[j].astype(object)
            typed[j][word_rows[j]] = self.tidy_text(whole_block, j)[word_rows[j]]
        typed |= {j: self._as_text(whole_block, j) for j, _ in kinds if j not in typed}
        return [np.full(block.height, np.nan) if j is None else typed[j] for j in places]

    def by_content(
        self, block: Block, columns: Sequence[int], text: Collection[int], keep_words: bool = True
    ) -> list[Array]:
        """Return an array [rows] for each of `columns`, of the kind that its cells show.

        Numbers become floats, dates `datetime64` and durations `timedelta64`. Other quantities,
        such as times of day, become NumPy strings, and text becomes objects. `text` lists the
        columns that the user declared to be text.

        A quantity with words among its values becomes NumPy strings too, in which the values are
        spelled plainly. Without `keep_words`, it is refused.
        """
        self._refuse_faults(block, columns)
        declared = {*text, *self._declared_categories}
        undeclared = [j for j in columns if j not in declared]
        typed = self._read_quantities(block, undeclared, keep_words) if undeclared else {}
        return [typed[j] if j in typed else self.tidy_text(block, j) for j in columns]

    def as_numbers(
        self, block: Block, columns: Sequence[int], flags: Collection[int | None] = ()
    ) -> Floats:
        """Return the columns as numbers [columns, rows], or refuse the first cell that is none.

        In the columns among `flags`, false and true are 0 and 1.
        """
        if not columns:
            return np.empty((0, block.height))
        self._refuse_faults(block, columns)
        numbers = self.numbers.read(block, columns)
        for k in np.flatnonzero((numbers.unparseable | numbers.ambiguous).any(axis=1)).tolist():
            column = self._column(block, columns[k])
            if columns[k] in flags:
                for word, number in NUMBERS_BY_WORD.items():
                    rows = (column.texts.str.to_lowercase() == word).fill_null(False).to_numpy()
                    numbers.values[k, rows] = number
                    numbers.unparseable[k, rows] = False
            column.check_numbers(numbers.unparseable[k], numbers.ambiguous[k])
        return numbers.values

    def as_amounts(self, block: Block, j: int) -> Floats:
        """Return a column of numbers, or one of durations in seconds, as floats [rows]."""
        if any(map(DURATION.resembles, sample_of(block.column(j)))):
            (values,) = self.by_content(block, [j], text=(), keep_words=False)
            if values.dtype.kind == "m":
                return np.asarray(values / np.timedelta64(1, "s"))
        return np.asarray(self.as_numbers(block, [j])[0])

    def tidy_text(self, block: Block, j: int, missing_words: bool = True) -> Array:
        """Return a column as objects [rows], spelled alike whichever program saved the file.

        An empty cell becomes None. With `missing_words`, so does a word such as NA.
        """
        self._refuse_faults(block, [j])
        return np.array(self._column(block, j).tidied(missing_words).to_list(), object)

    def _column(self, block: Block, j: int) -> FileColumn:
        """Return the column at position `j` of the batch of rows that is being read."""
        return FileColumn(block, j, self.names[j], self.options, self.first_row)

    def _as_text(self, block: Block, j: int) -> Array:
        """Return a column as objects for `encode`, which knows all but the user's missing words."""
        if self.options.missing:
            return self.tidy_text(block, j)
        return np.array(block.column(j).to_list(), object)

    def _rows_of_words(
        self, block: Block, schema: Schema, places: Sequence[int | None]
    ) -> dict[int, Flags]:
        """Return a mask [rows] of the schema's words, by the place of each column that has any."""
        masks = {}
        for column, words in schema.word_vocabularies.items():
            j = places[column]
            assert j is not None  # only an identifier may be absent
            rows = self._column(block, j).rows_of_words(words)
            if rows.any():
                masks[j] = rows
        return masks

    def _as_strings(self, block: Block, j: int, kind: QuantityKind, word_rows: Flags) -> Array:
        """Return a column that has words as NumPy strings, with numbers and dates made plain."""
        texts = np.array(self._column(block, j).texts.fill_null("").to_list())
        without_words = block.emptied(j, word_rows)
        if kind is NUMBER:
            values = self.as_numbers(without_words, [j])[0]
        elif kind is DATE:
            column = self._column(without_words, j)
            values = column.checked_dates(column.read_dates(self._date_order))
        else:
            return texts
        return np.where(np.isnan(values), texts, values.astype(str))

    def _read_quantities(
        self, block: Block, columns: list[int], keep_words: bool
    ) -> dict[int, Array]:
        """Find the kind of each column, and return the arrays of all but text, by position."""
        codes = _code_cells(block)
        self._note_rare_codes(block, columns, codes)
        numbers = self._try_numbers(block, columns, codes)
        not_numbers = np.flatnonzero(numbers.unparseable.any(axis=1)).tolist()
        self._learn_date_order(self._column(block, columns[k]) for k in not_numbers)
        typed: dict[int, Array] = {}
        for k, j in enumerate(columns):
            column = self._column(block, j)
            raw = RawFileColumn(column, codes[j], numbers.unparseable[k], self._date_order)
            kind, word_rows = detect_kind(raw)
            if word_rows is not None and isinstance(kind, QuantityKind):
                if not keep_words:
                    raise raw.slip_error(kind, word_rows)
                typed[j] = self._as_strings(block, j, kind, word_rows)
            elif kind is NUMBER:
                column.check_numbers(numbers.unparseable[k], numbers.ambiguous[k])
                typed[j] = np.asarray(numbers.values[k])
            elif kind is DATE:
                typed[j] = column.checked_dates(raw.dates)
            elif kind is DURATION:
                seconds = np.array([DURATION.parse(text) for text in column.texts], np.float64)
                typed[j] = np.asarray((seconds * 1e6).round().astype("timedelta64[us]"))
            elif not kind.is_text:
                typed[j] = np.array(column.texts.fill_null("").to_list())
        return typed

    def _try_numbers(self, block: Block, columns: list[int], codes: Flags) -> Numbers:
        """Read the columns as numbers, although some may be text.

        A column with a cell in the mask `codes` [all columns, rows] is left as NaN, so that it is
        no evidence for the file's decimal mark.
        """
        has_no_codes = ~codes[columns].any(axis=1)
        if has_no_codes.all():
            return self.numbers.read(block, columns, words=True)
        shape = (len(columns), block.height)
        numbers = Numbers(
            values=np.full(shape, np.nan),
            unparseable=np.zeros(shape, bool),
            ambiguous=np.zeros(shape, bool),
        )
        if has_no_codes.any():
            others = self.numbers.read(block, np.array(columns)[has_no_codes].tolist(), words=True)
            for whole, part in zip(numbers, others, strict=True):
                whole[has_no_codes] = part
        return numbers

    def _note_rare_codes(self, block: Block, columns: list[int], codes: Flags) -> None:
        """Tell the user of columns that are text although most of their cells are no codes."""
        surprising = [j for j in columns if 0 < codes[j].sum() < block.height / 2]
        for j in surprising[:_MOST_NOTES_ON_CODES]:
            cell = self._column(block, j).cite(codes[j])
            self._notes.append(f"{cell} is a code, so the column is text.")

    def _is_written_as_numbers(self, block: Block, j: int, kind: ColumnKind) -> bool:
        """Return whether a column of a known kind holds plain numbers, as one of durations may."""
        if kind is NUMBER:
            return True
        if not kind.is_plain_number:
            return False
        if kind is DURATION and self._counts_days:
            self._refuse_stored_numbers(block, j)
        other_kinds = [other for other in quantity_kinds() if other not in (NUMBER, DATE)]
        sample = sample_of(block.text(j))
        return not any(other.resembles(text) for text in sample for other in other_kinds)

    def _refuse_stored_numbers(self, block: Block, j: int) -> None:
        """Refuse a plain number among a spreadsheet's durations, since its unit is unclear."""
        is_number = block.stored[j].is_not_null().to_numpy()
        if is_number.any():
            raise InputError(
                f"{self._column(block, j).cite(is_number)} may be seconds, or days as a "
                "spreadsheet counts them. Format the cells as durations, with [h]:mm:ss."
            )

    def _refuse_faults(self, block: Block, columns: Sequence[int]) -> None:
        """Refuse the first of the columns with a cell that the file's format could not read."""
        if not block.faults:
            return
        for j in columns:
            if j in block.faults:
                row, message = block.faults[j]
                raise InputError(f"Row {self.first_row + row}, column {self.names[j]!r}: {message}")

    def _learn_date_order(self, columns: Iterable[FileColumn]) -> None:
        """Take the order of day and month from the first column that shows it, if it is open."""
        for column in columns:
            if self._date_order is not None:
                return
            self._date_order = column.shown_date_order()


def _code_cells(block: Block) -> Flags:
    """Return a mask [columns, rows] of the cells that are codes, such as 007."""
    matches = block.cells.str.contains(CODE).fill_null(False).to_numpy(writable=True)
    codes = matches.reshape(block.width, block.height)
    for j, numbers in block.stored.items():
        are_whole = numbers.dtype.is_integer() or getattr(numbers.dtype, "scale", None) == 0
        if are_whole:
            codes[j] = np.abs(numbers.cast(pl.Float64).to_numpy()) >= LONG_INTEGER
    return codes
