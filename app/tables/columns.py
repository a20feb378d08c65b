"""Give blocks their types: those of a model's schema, or those that the cells show."""

import shlex
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from demur.app.tables import dates
from demur.app.tables.grid import LONG_INTEGER, Block, Grid
from demur.app.tables.numbers import NumberReader, Numbers, is_missing
from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Array, Flags, Floats
from demur.core.data import kinds as column_kinds
from demur.core.data.cells import DAY, DEFUSED, quoted
from demur.core.data.inference import are_slips, read_column
from demur.core.data.schema import CLOCK, DATE, DURATION, NUMBER, Schema
from demur.core.data.times import as_seconds
from demur.core.errors import InputError

_IDENTIFIER = r"^\s*[+-]?(0[0-9]+|[0-9]{16,})\s*$"  # as a number, it would lose digits
_UNIT = r"^(?:[+-]?[0-9][0-9.,]*\s*([\p{L}°/²³]{1,12})\.?|([A-Z]{3}) [+-]?[0-9][0-9.,]*)$"


class ColumnReader:
    """Reads one file's blocks in order.

    Numbers become floats, dates datetime64, durations timedelta64, times of day an array of
    strings, and text objects.
    """

    def __init__(self, grid: Grid, options: ReadOptions) -> None:
        self.names, self.options = grid.names, options
        self.numbers = NumberReader(options, grid.points)
        self._notes, self._categories = grid.notes, grid.categories
        self._counts_days = grid.counts_days
        self.first_row = 1  # of the block being read
        self._order = options.date_order

    def by_schema(self, block: Block, schema: Schema, places: Sequence[int]) -> list[Array]:
        """The schema's columns, which stand at `places`."""
        kinds = list(zip(places, schema.kinds.tolist(), strict=True))
        self._refuse_faults(block, places)
        numeric = [j for j, kind in kinds if kind == NUMBER]
        numeric += [j for j, kind in kinds if kind == DURATION and self._are_seconds(block, j)]
        typed = dict(zip(numeric, self.as_numbers(block, numeric), strict=True))
        dated = [j for j, kind in kinds if kind == DATE]
        self._learn_order(block, dated)
        typed |= {j: self._as_dates(block, j, sure=True) for j in dated}
        return [typed[j] if j in typed else self._as_text(block, j) for j in places]

    def as_numbers(self, block: Block, columns: Sequence[int]) -> Floats:
        """[columns, rows]."""
        if not columns:
            return np.empty((0, block.height))
        self._refuse_faults(block, columns)
        numbers = self.numbers.read(block, columns)
        for k in np.flatnonzero((numbers.unparseable | numbers.ambiguous).any(axis=1))[:1].tolist():
            self._refuse_unparseable(
                block, columns[k], numbers.unparseable[k], "a number", sure=True
            )
            self._refuse_ambiguous(block, columns[k], numbers.ambiguous[k])
        return numbers.values

    def as_amounts(self, block: Block, j: int) -> Floats:
        """Numbers, or durations in seconds."""
        times = self._if_times(block, j)
        if times is not None and times.dtype.kind == "m":
            return np.asarray(times / np.timedelta64(1, "s"))
        return np.asarray(self.as_numbers(block, [j])[0])

    def by_content(
        self, block: Block, columns: Sequence[int], text: Collection[int]
    ) -> list[Array]:
        """`text` lists the columns that the user declared as categories."""
        self._refuse_faults(block, columns)
        codes, text = _codes(block), {*text, *self._categories}
        undecided = [j for j in columns if j not in text and not codes[j].any()]
        typed: dict[int, Array | None] = {}
        if undecided:
            numbers = self.numbers.read(block, undecided, words=True)
            typed = {j: self._if_numbers(block, j, numbers, k) for k, j in enumerate(undecided)}
        surprising = [j for j in columns if j not in text and 0 < 2 * codes[j].sum() < block.height]
        for j in surprising[:5]:
            self._notes.append(
                f"{self._cell(block, j, codes[j])} is a code, so the column is text."
            )
        typed |= {j: self._if_times(block, j) for j in undecided if typed[j] is None}
        words = [j for j in undecided if typed[j] is None]
        self._learn_order(block, words)
        typed |= {j: self._as_dates(block, j, sure=False) for j in words}
        found = [typed.get(j) for j in columns]
        return [
            self.tidy_text(block, j) if values is None else values
            for j, values in zip(columns, found, strict=True)
        ]

    def tidy_text(self, block: Block, j: int, missing_words: bool = True) -> Array:
        """Without padding, and spelled alike whichever program saved it."""
        self._refuse_faults(block, [j])
        cells = block.column(j).str.strip_chars().str.normalize("NFC").replace("", None)
        cells = cells.str.replace_all(DEFUSED, "${1}${2}")
        if missing_words:
            cells = cells.set(pl.Series(is_missing(cells, self.options)), None)
        distinct = cells.drop_nulls().unique()
        if len(distinct) <= 6 and {text.lower() for text in distinct} <= {"true", "false"}:
            cells = cells.str.to_lowercase()
        return np.array(cells.to_list(), object)

    def _as_text(self, block: Block, j: int) -> Array:
        if self.options.missing:
            return self.tidy_text(block, j)
        return np.array(block.column(j).to_list(), object)

    def _if_numbers(self, block: Block, j: int, numbers: Numbers, k: int) -> Floats | None:
        values, unparseable = numbers.values[k], numbers.unparseable[k]
        if not unparseable.any():
            self._refuse_ambiguous(block, j, numbers.ambiguous[k])
            return np.asarray(values)
        words = block.column(j).filter(unparseable).str.strip_chars()
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        if len(counts) and are_slips(counts, words.unique_counts().to_numpy()):
            self._refuse_unparseable(block, j, unparseable, "a number", sure=False)
        if _carry_a_unit(words.unique()) and not _look_like_times(words):
            raise InputError(
                f"{self._cell(block, j, unparseable)} is a number with a unit. Move the unit to "
                f"the header{self._or_text(j)}."
            )
        return None

    def _if_times(self, block: Block, j: int) -> Array | None:
        if not _look_like_times(block.column(j)):
            return None
        texts = self.tidy_text(block, j)
        try:
            kind, _ = read_column(self.names[j], texts)
        except InputError as error:
            raise InputError(f"{error} --text {shlex.quote(self.names[j])} does that.") from None
        if kind == DURATION:
            seconds = np.array([as_seconds(text) for text in texts], np.float64)
            return np.asarray((seconds * 1e6).round().astype("timedelta64[us]"))
        return np.array([text or "" for text in texts]) if kind == CLOCK else None

    def _are_seconds(self, block: Block, j: int) -> bool:
        """Whether a column of durations holds plain numbers."""
        if self._counts_days and (plain := block.stored[j].is_not_null().to_numpy()).any():
            raise InputError(
                f"{self._cell(block, j, plain)} may be seconds, or days as a spreadsheet counts "
                "them. Format the cells as durations, with [h]:mm:ss."
            )
        return not _look_like_times(block.text(j))

    def _refuse_faults(self, block: Block, columns: Sequence[int]) -> None:
        for j in [j for j in columns if j in block.faults][:1] if block.faults else ():
            row, message = block.faults[j]
            raise InputError(f"Row {self.first_row + row}, column {self.names[j]!r}: {message}")

    def _learn_order(self, block: Block, columns: Sequence[int]) -> None:
        for j in columns:
            if self._order is None and _look_like_dates(block.column(j)):
                self._order = dates.shown_order(_distinct(block.column(j)))

    def _as_dates(self, block: Block, j: int, sure: bool) -> Array | None:
        """None if the column turns out to be text, which cannot be if the caller is `sure`."""
        if not sure and not _look_like_dates(block.column(j)):
            return None
        cells = block.column(j).str.strip_chars()
        cells = cells.set(pl.Series(is_missing(cells, self.options)), None)
        texts = _distinct(cells)
        order = self.options.date_order or dates.shown_order(texts) or self._order
        days = {text: dates.days_of(text, order) for text in texts}
        values = np.array([days.get(text) for text in cells.to_list()], np.float64)
        unparseable = np.isnan(values) & cells.is_not_null().to_numpy()
        if unparseable.any():
            counts = [
                cells.filter(f).unique_counts().to_numpy() for f in (~np.isnan(values), unparseable)
            ]
            if not sure and not are_slips(*counts):
                return None
            self._refuse_unparseable(block, j, unparseable, "a date such as 2024-01-31", sure)
        if order is None and any(map(dates.is_ambiguous, texts)):
            flag = self.options.flag
            where = np.array([dates.is_ambiguous(text or "") for text in cells.to_list()])
            raise InputError(
                f"{self._cell(block, j, where)} may have the day or the month first. "
                f"Pass {flag('date_order', 'dmy')} or {flag('date_order', 'mdy')}."
            )
        return np.asarray((values * DAY * 1e6).round().astype("datetime64[us]"))

    def _cell(self, block: Block, j: int, where: Flags) -> str:
        row = int(np.argmax(where))
        cell = quoted(block.column(j)[row])
        return f"Row {self.first_row + row}, column {self.names[j]!r}: {cell}"

    def _or_text(self, j: int) -> str:
        hint = f", or pass --text {shlex.quote(self.names[j])} if the column holds categories"
        return "" if self.options.in_url else hint

    def _refuse_unparseable(
        self, block: Block, j: int, where: Flags, wanted: str, sure: bool
    ) -> None:
        if where.any():
            units = " If this row holds units, delete it." * bool(where[0] and self.first_row == 1)
            raise InputError(
                f"{self._cell(block, j, where)} is not {wanted}. Correct it or leave it empty, or "
                f"pass {self.options.flag('missing', 'WORD')} if it marks a missing value"
                f"{'' if sure else self._or_text(j)}.{units}"
            )

    def _refuse_ambiguous(self, block: Block, j: int, where: Flags) -> None:
        if where.any():
            flag = self.options.flag
            raise InputError(
                f"{self._cell(block, j, where)} may be a fraction or thousands. Name the decimal "
                f"mark: {flag('decimal', 'point')} or {flag('decimal', 'comma')}."
            )


def _codes(block: Block) -> Flags:
    """[columns, rows]: the cells that would lose digits as numbers."""
    found = block.cells.str.contains(_IDENTIFIER).fill_null(False).to_numpy(writable=True)
    codes = found.reshape(block.width, block.height)
    for j, numbers in block.stored.items():
        if numbers.dtype.is_integer() or getattr(numbers.dtype, "scale", None) == 0:
            codes[j] = np.abs(numbers.cast(pl.Float64).to_numpy()) >= LONG_INTEGER
    return codes


def _distinct(cells: pl.Series) -> list[str]:
    return [text.strip() for text in cells.drop_nulls().unique(maintain_order=True)]


def _sample(cells: pl.Series) -> list[str]:
    return _distinct(cells.drop_nulls().head(500))[:20]


def _look_like_dates(cells: pl.Series) -> bool:
    texts = _sample(cells)
    return any(dates.days_of(text, order) is not None for text in texts for order in ("dmy", "mdy"))


def _look_like_times(cells: pl.Series) -> bool:
    times = (column_kinds.TIME_OF_DAY, column_kinds.DURATION)
    return any(kind.resembles(text) for text in _sample(cells) for kind in times)


def _carry_a_unit(words: pl.Series) -> bool:
    """A few such words, like "36 months" and "60 months", make good categories."""
    if len(words) <= 10:
        return False
    units = words.head(1000).str.extract(_UNIT, 1).fill_null(words.head(1000).str.extract(_UNIT, 2))
    return units.null_count() <= 0.1 * len(units) and units.drop_nulls().n_unique() <= 2
