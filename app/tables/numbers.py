"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5 and (12) and $3 and 15%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from demur.app.tables.grid import Block
from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.cells import MISSING_WORDS

_CELL = pl.first()


class Numbers(NamedTuple):
    """Each is [columns, rows]."""

    values: Floats
    unparseable: Flags  # neither a number nor missing
    ambiguous: Flags  # a different number under each decimal mark, with nothing to tell which


def is_missing(cells: pl.Series, options: ReadOptions) -> Flags:
    words = [*MISSING_WORDS, *options.missing]
    return cells.str.strip_chars().str.to_lowercase().is_in(words).fill_null(True).to_numpy()


class NumberReader:
    """Remembers from block to block which decimal mark the file has shown."""

    def __init__(self, options: ReadOptions, points: bool) -> None:
        self._options, self._points = options, points
        self.mark = options.decimal
        self._fractions = False  # whether a plain number like 2.5 has been seen

    def read(self, block: Block, columns: Sequence[int], words: bool = False) -> Numbers:
        """`words` says that some columns may be text, which is not worth a close look."""
        shape = (block.width, block.height)
        values = block.cells.cast(pl.Float64, strict=False).to_numpy().reshape(shape)[columns]
        unparseable = ~np.isfinite(values)
        if unparseable.any():
            unparseable &= block.cells.is_not_null().to_numpy().reshape(shape)[columns]
        if unparseable.any() or self._options.missing:
            self._clear_missing(block, np.asarray(columns), values, unparseable)
        stored = self._add_stored(block, columns, values, unparseable)
        numbers = Numbers(values, unparseable, np.zeros_like(unparseable))
        odd = np.flatnonzero(unparseable.any(axis=1)).tolist()
        text = {
            k
            for k in odd
            if words and np.isnan(values[k]).all() and not _has_digits(block.column(columns[k]))
        }
        odd = [k for k in odd if k not in text]
        if odd and not self._doubts_points():
            plain = values[~unparseable.any(axis=1)]
            self._fractions |= bool((plain % 1 > 0).any())
            self._read_formatted(block, columns, odd, stored, numbers)
        if self._doubts_points():
            rest = [k for k in range(len(columns)) if k not in text]
            self._read_formatted(block, columns, rest, stored, numbers)
        return numbers

    def _doubts_points(self) -> bool:
        """Whether even a column of plain numbers like 1.234 may mean thousands."""
        return self.mark == "," if self.mark else not self._points

    def _clear_missing(
        self, block: Block, columns: Ints, values: Floats, unparseable: Flags
    ) -> None:
        # A user's word for missing may be a number, such as -999.
        column, row = np.nonzero(unparseable | bool(self._options.missing))
        empty = is_missing(block.cells.gather(columns[column] * block.height + row), self._options)
        unparseable[column[empty], row[empty]] = False
        values[column[empty], row[empty]] = np.nan

    def _add_stored(
        self, block: Block, columns: Sequence[int], values: Floats, unparseable: Flags
    ) -> Flags:
        """Fills in the numbers that the format stores as numbers, and returns where they are."""
        stored = np.zeros_like(unparseable)
        for k, j in enumerate(columns if block.stored else ()):
            if j in block.stored:
                numbers = _as_float64(block.stored[j])
                stored[k] = ~np.isnan(numbers)
                if self._options.missing:
                    stored[k] &= ~is_missing(block.column(j), self._options)
                np.copyto(values[k], numbers, where=stored[k])
                unparseable[k] |= stored[k] & np.isinf(numbers)
        return stored

    def _read_formatted(
        self, block: Block, columns: Sequence[int], which: list[int], stored: Flags, into: Numbers
    ) -> None:
        if not which:
            return
        cells = block.texts([columns[k] for k in which])
        present = ~np.isnan(into.values[which]) | into.unparseable[which]
        both = (values.reshape(present.shape) for values in _under_both_marks(cells))
        point, comma = (np.where(present & np.isfinite(v), v, np.nan) for v in both)
        own = np.where(stored[which] & ~into.unparseable[which], into.values[which], np.nan)
        # A stored fraction is evidence for a decimal point, as 2.5 is in CSV.
        point, comma = np.fmax(point, own), np.where(own == np.rint(own), own, comma)
        as_point, as_comma = ~np.isnan(point), ~np.isnan(comma)
        lead = (as_point & ~as_comma).sum(axis=1) - (as_comma & ~as_point).sum(axis=1)
        numeric = 2 * (as_point | as_comma).sum(axis=1) > present.sum(axis=1)
        if self.mark is None and (votes := np.sign(lead[numeric]).sum()):
            self.mark = "." if votes > 0 else ","
        commas = np.where(lead == 0, self.mark == ",", lead < 0)
        into.values[which] = np.where(commas[:, None] & np.isnan(own), comma, point)
        into.unparseable[which] = present & np.isnan(into.values[which])
        if self.mark is None and not self._fractions:
            into.ambiguous[which] = (lead == 0)[:, None] & as_point & as_comma & (point != comma)


def _as_float64(numbers: pl.Series) -> Floats:
    """A float32 becomes its shortest decimal, as in CSV: 0.1, not 0.10000000149."""
    wide = numbers.cast(pl.Float64).to_numpy()
    if numbers.dtype not in (pl.Float16, pl.Float32):
        return wide
    shortest = wide
    with np.errstate(all="ignore"):  # zeros and infinities give NaN, and stay as they are
        exponent = np.floor(np.log10(np.abs(wide)))
        for digits in (9, 8, 7, 6):  # any shorter decimal is one of six digits too
            places = digits - 1 - exponent
            up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
            rounded = np.rint(wide * up / down) * down / up
            shortest = np.where(rounded.astype(np.float32) == wide, rounded, shortest)
    return shortest


def _has_digits(cells: pl.Series) -> bool:
    return bool(cells.gather_every(len(cells) // 2000 + 1).str.contains(r"\d").any())


def _under_both_marks(cells: pl.Series) -> tuple[Floats, Floats]:
    """The cells read with a decimal point, and with a decimal comma; NaN where that fails."""
    frame = cells.str.strip_chars().to_frame()
    if frame.select(_CELL.str.contains(r"[^0-9.,eE+-]|-$").any()).item():
        frame = frame.select(_without_symbols(_CELL))
    read = frame.select(point=_under(".", ","), comma=_under(",", "."))
    return read["point"].to_numpy(), read["comma"].to_numpy()


def _without_symbols(cell: pl.Expr) -> pl.Expr:
    return (
        cell.str.normalize("NFKC")
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"\s*\p{Sc}\s*", "")
        .str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")
        .str.replace(r"^([0-9.,+-]+) ?%$", "${1}e-2")
    )


def _under(decimal: str, thousands: str) -> pl.Expr:
    between = f"[{thousands} '\u2019]"
    whole = f"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:{between}[0-9]{{2}})*{between}[0-9]{{3}})+)"
    valid = _CELL.str.contains(f"^[+-]?{whole}(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")
    plain = _CELL.str.replace_many([thousands, " ", "'", "\u2019", decimal], ["", "", "", "", "."])
    return pl.when(valid).then(plain.cast(pl.Float64, strict=False))
