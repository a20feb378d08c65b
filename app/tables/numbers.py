"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5 and (12) and $3 and 15%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from demur.app.tables.grid import Block
from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.cells import MISSING_WORDS, as_number, is_padded
from demur.core.data.detection import CODE

_CELL = pl.first()  # in an expression, the only column of a frame
_CELLS_PROBED_FOR_DIGITS = 2000  # enough to tell a column of words from one of numbers
# A float32 needs at most nine digits, and any decimal shorter than six is also one of six.
_FLOAT32_DIGITS = (9, 8, 7, 6)


class Numbers(NamedTuple):
    """Some columns read as numbers. Each array is [columns, rows]."""

    values: Floats  # NaN where a cell is missing
    unparseable: Flags  # neither a number nor missing
    ambiguous: Flags  # a different number under each decimal mark, with nothing to tell which


def missing_numbers(options: ReadOptions) -> list[float]:
    """Return the numbers among the words for a missing value. Each stands for all its spellings."""
    numbers = [as_number(word) for word in options.missing if not is_padded(word)]
    return [number for number in numbers if number is not None and np.isfinite(number)]


def is_missing(cells: pl.Series, options: ReadOptions) -> Flags:
    """Return a mask of the cells that are empty, or hold a word that marks a missing value."""
    words = [*MISSING_WORDS, *options.missing]
    texts = cells.str.strip_chars().str.to_lowercase()
    missing = texts.is_in(words).fill_null(True)
    if numbers := missing_numbers(options):
        is_listed = texts.cast(pl.Float64, strict=False).is_in(numbers)
        missing |= (is_listed & ~texts.str.contains(CODE)).fill_null(False)
    return missing.to_numpy()


class NumberReader:
    """Reads the numbers of one file, and remembers which decimal mark its rows have shown.

    `decimal_point` says whether 1.234 is a fraction as long as the file shows nothing else. `mark`
    is "." or "," once the user has named it or the file has shown it, and None until then.
    """

    def __init__(self, options: ReadOptions, decimal_point: bool) -> None:
        self.mark = options.decimal
        self._options = options
        self._assumes_points = decimal_point
        self._has_plain_fractions = False  # whether a number like 2.5 has been seen

    def read(self, block: Block, columns: Sequence[int], words: bool = False) -> Numbers:
        """Read these columns of a batch of rows as numbers.

        All cells are first read as plain numbers, which is quick. Only the columns for which that
        fails, or may be wrong, are read again under each decimal mark. With `words`, some columns
        may be text, and one that has no digits is spared the second reading.
        """
        values, unparseable = self._read_plain(block, columns)
        is_stored = self._add_stored(block, columns, values, unparseable)
        numbers = Numbers(values, unparseable, np.zeros_like(unparseable))
        # From here on, `k` is a position in `columns`.
        failed = np.flatnonzero(unparseable.any(axis=1)).tolist()
        only_words = set()
        if words:
            only_words = {
                k
                for k in failed
                if np.isnan(values[k]).all() and not _has_digits(block.column(columns[k]))
            }
        formatted = [k for k in failed if k not in only_words]
        if formatted and not self._doubts_points():
            plain_values = values[~unparseable.any(axis=1)]
            self._has_plain_fractions |= bool((plain_values % 1 > 0).any())
            self._read_formatted(block, columns, formatted, is_stored, numbers)
        # This is no `else`, since those columns may just have shown a decimal comma.
        if self._doubts_points():
            numeric = [k for k in range(len(columns)) if k not in only_words]
            self._read_formatted(block, columns, numeric, is_stored, numbers)
        if self._options.missing:  # for those that are formatted, such as -200,0
            numbers.values[np.isin(numbers.values, missing_numbers(self._options))] = np.nan
        return numbers

    def _doubts_points(self) -> bool:
        """Return whether even a plain number like 1.234 may mean thousands."""
        if self.mark:
            return self.mark == ","
        return not self._assumes_points

    def _read_plain(self, block: Block, columns: Sequence[int]) -> tuple[Floats, Flags]:
        """Return the cells as plain numbers, and a mask of the unparseable: [columns, rows]."""
        if block.cells.null_count() == len(block.cells):  # as where all the numbers are stored
            values = np.full((len(columns), block.height), np.nan)
            return values, np.zeros(values.shape, np.bool_)
        shape = (block.width, block.height)
        values = block.cells.cast(pl.Float64, strict=False).to_numpy().reshape(shape)[columns]
        unparseable = ~np.isfinite(values)
        if unparseable.any():
            unparseable &= block.cells.is_not_null().to_numpy().reshape(shape)[columns]
        if unparseable.any() or self._options.missing:
            self._clear_missing(block, np.asarray(columns), values, unparseable)
        return values, unparseable

    def _clear_missing(
        self, block: Block, columns: Ints, values: Floats, unparseable: Flags
    ) -> None:
        """Set the cells that mark a missing value to NaN in `values`, and clear `unparseable`."""
        # A user's word for missing may be a number, such as -999, so then any cell may be one.
        candidates = np.ones_like(unparseable) if self._options.missing else unparseable
        k, row = np.nonzero(candidates)
        missing = is_missing(block.cells.gather(columns[k] * block.height + row), self._options)
        unparseable[k[missing], row[missing]] = False
        values[k[missing], row[missing]] = np.nan

    def _add_stored(
        self, block: Block, columns: Sequence[int], values: Floats, unparseable: Flags
    ) -> Flags:
        """Fill in the numbers that the format stores as numbers, and return a mask of them."""
        is_stored = np.zeros_like(unparseable)
        if not block.stored:
            return is_stored
        for k, j in enumerate(columns):
            if j in block.stored:
                numbers = _as_float64(block.stored[j])
                is_stored[k] = ~np.isnan(numbers)
                if self._options.missing:
                    is_stored[k] &= ~is_missing(block.column(j), self._options)
                np.copyto(values[k], numbers, where=is_stored[k])
                unparseable[k] |= is_stored[k] & np.isinf(numbers)
        return is_stored

    def _read_formatted(
        self,
        block: Block,
        columns: Sequence[int],
        chosen: list[int],
        is_stored: Flags,
        numbers: Numbers,
    ) -> None:
        """Read some columns under both decimal marks, and put the better reading in `numbers`.

        `chosen` are positions in `columns`. A column takes the mark under which more of its cells
        are numbers. If that is a tie, it takes the file's mark.
        """
        if not chosen:
            return
        values = numbers.values[chosen]
        unparseable = numbers.unparseable[chosen]
        present = ~np.isnan(values) | unparseable
        stored = np.where(is_stored[chosen] & ~unparseable, values, np.nan)
        cells = block.texts([columns[k] for k in chosen])
        with_point, with_comma = _under_both_marks(cells, present)
        # A stored fraction is evidence for a decimal point, as 2.5 is in CSV.
        with_point = np.fmax(with_point, stored)
        with_comma = np.where(stored == np.rint(stored), stored, with_comma)

        fits_point = ~np.isnan(with_point)
        fits_comma = ~np.isnan(with_comma)
        point_lead = fits_point.sum(axis=1) - fits_comma.sum(axis=1)
        mostly_numbers = 2 * (fits_point | fits_comma).sum(axis=1) > present.sum(axis=1)
        self._learn_mark(point_lead[mostly_numbers])

        is_tie = point_lead == 0
        takes_comma = np.where(is_tie, self.mark == ",", point_lead < 0)
        values = np.where(takes_comma[:, None] & np.isnan(stored), with_comma, with_point)
        numbers.values[chosen] = values
        numbers.unparseable[chosen] = present & np.isnan(values)
        if self.mark is None and not self._has_plain_fractions:
            readings_differ = fits_point & fits_comma & (with_point != with_comma)
            numbers.ambiguous[chosen] = is_tie[:, None] & readings_differ

    def _learn_mark(self, point_leads: Ints) -> None:
        """Let columns vote on the file's decimal mark, unless it is known.

        `point_leads` says for each column how many more of its cells fit a point than a comma.
        """
        votes_for_point = np.sign(point_leads).sum()
        if self.mark is None and votes_for_point:
            self.mark = "." if votes_for_point > 0 else ","


def _as_float64(numbers: pl.Series) -> Floats:
    """Return stored numbers as float64.

    A float32 becomes its shortest decimal, as it would in CSV: 0.1, and not 0.10000000149.
    """
    exact = numbers.cast(pl.Float64).to_numpy()
    if numbers.dtype not in (pl.Float16, pl.Float32):
        return exact
    shortest = exact
    with np.errstate(all="ignore"):  # zeros and infinities give NaN, and stay as they are
        exponent = np.floor(np.log10(np.abs(exact)))
        for digits in _FLOAT32_DIGITS:
            decimals = digits - 1 - exponent
            # Negative powers of ten are not exact as floats, so divide by positive ones instead.
            multiplier = 10 ** np.maximum(decimals, 0)
            divisor = 10 ** np.maximum(-decimals, 0)
            rounded = np.rint(exact * multiplier / divisor) * divisor / multiplier
            shortest = np.where(rounded.astype(np.float32) == exact, rounded, shortest)
    return shortest


def _has_digits(cells: pl.Series) -> bool:
    """Return whether any cell in an even sample of a column contains a digit."""
    sample = cells.gather_every(len(cells) // _CELLS_PROBED_FOR_DIGITS + 1)
    return bool(sample.str.contains(r"\d").any())


def _under_both_marks(cells: pl.Series, present: Flags) -> tuple[Floats, Floats]:
    """Read the cells with a decimal point, and again with a decimal comma.

    Both results have the shape of `present`, [columns, rows]. They are NaN where that mask is
    false, and where the cell is no finite number under the mark.
    """
    frame = cells.str.strip_chars().to_frame()
    has_symbols = frame.select(_CELL.str.contains(r"[^0-9.,eE+-]|-$").any()).item()
    if has_symbols:
        frame = frame.select(_without_symbols(_CELL))
    readings = frame.select(point=_as_number(".", ","), comma=_as_number(",", "."))

    def finite_values(mark: str) -> Floats:
        """Return the reading under one mark, in the shape of `present`."""
        values = readings[mark].to_numpy().reshape(present.shape)
        return np.where(present & np.isfinite(values), values, np.nan)

    return finite_values("point"), finite_values("comma")


def _without_symbols(cell: pl.Expr) -> pl.Expr:
    """Return an expression that rewrites the signs and symbols around a number as plain ones."""
    return (
        cell.str.normalize("NFKC")
        .str.replace("\u2212", "-", literal=True)  # the typographic minus
        .str.replace(r"\s*\p{Sc}\s*", "")  # a currency sign
        .str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")  # (12) and 12- are negative
        .str.replace(r"^([0-9.,+-]+) ?%$", "${1}e-2")  # 15% is 0.15
    )


def _as_number(decimal: str, thousands: str) -> pl.Expr:
    """Return an expression that reads a cell with these two marks, or gives null if it cannot.

    Spaces and apostrophes may part the thousands too. Groups of two digits are allowed before the
    last group, as in India's 12,34,567.
    """
    separator = f"[{thousands} '\u2019]"
    whole = f"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:{separator}[0-9]{{2}})*{separator}[0-9]{{3}})+)"
    is_valid = _CELL.str.contains(f"^[+-]?{whole}(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")
    plain = _CELL.str.replace_many([thousands, " ", "'", "\u2019", decimal], ["", "", "", "", "."])
    return pl.when(is_valid).then(plain.cast(pl.Float64, strict=False))
