"""What the reader of every format takes and returns.

A reader takes a `ReadRequest`, and returns a `Grid`: the column names, and the cells in `Block`s.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Flags
from demur.core.errors import LimitError

T = TypeVar("T")
Row = Sequence[str]

_UNLIMITED = 2**62  # more than any file holds, and still a 64-bit integer
_FEWEST_BLOCK_ROWS = 128  # each block has a fixed cost, which a wide table must spread too
_MOST_BATCH_CELLS = 2**20  # cells that are Python objects take far more memory than in a block


class Fault(NamedTuple):
    """A cell that cannot be read. It becomes an error only if its column is used."""

    row: int  # within its block, from 0
    message: str


def unreadable(row: int, content: str) -> Fault:
    """Return the fault of a cell whose `content`, such as "a list", no column can hold."""
    advice = "Give a number, a date or text in each cell, or leave the column out"
    return Fault(row, f"it holds {content}. {advice} (in training, with --ignore).")


def null_texts(length: int) -> pl.Series:
    """Return a text column of `length` empty cells."""
    return pl.Series(dtype=pl.String).clear(length)


def _spell_as_csv(numbers: pl.Series) -> pl.Series:
    """Return numbers as the text that polars would write for them in a CSV file."""
    return numbers.cast(pl.String)


@dataclass(frozen=True)
class Block:
    """The cells of some consecutive rows of a table, before they are given types.

    All text lies in one series, so that a step such as parsing numbers costs one call of polars
    however many columns there are. Numbers that arrive as numbers, as those of Parquet and
    workbooks do, are kept apart, and become text only if someone asks for `column`.

    Attributes
    ----------
    cells
        The text, column after column, as [width * height]. A cell is null if it is empty or is a
        stored number.
    width, height
        The number of columns and of rows.
    stored
        The stored numbers, as [height], by column.
    spell
        Turns stored numbers into text.
    faults
        The first unreadable cell of each column that has one.
    """

    cells: pl.Series
    width: int
    height: int
    stored: Mapping[int, pl.Series] = field(default_factory=dict)
    spell: Callable[[pl.Series], pl.Series] = _spell_as_csv
    faults: Mapping[int, Fault] = field(default_factory=dict)

    def emptied(self, j: int, rows: Flags) -> "Block":
        """Return a copy in which column `j` has no text in the rows that a mask selects."""
        places = j * self.height + np.flatnonzero(rows)
        return replace(self, cells=self.cells.clone().scatter(places, None))

    @classmethod
    def of_rows(cls, rows: Sequence[Row], width: int) -> "Block":
        """Make a block from rows of `width` strings each. An empty string is an empty cell."""
        cells = [cell or None for column in zip(*rows, strict=True) for cell in column]
        return cls(pl.Series(cells, dtype=pl.String), width, len(rows))

    @classmethod
    def of_columns(cls, columns: Sequence[pl.Series]) -> "Block":
        """Make a block from equally long columns, each of which holds either text or numbers."""
        height = len(columns[0])
        stored = {j: column for j, column in enumerate(columns) if column.dtype.is_numeric()}
        no_text = null_texts(height)
        texts = [no_text if j in stored else column for j, column in enumerate(columns)]
        return cls(pl.concat(texts), len(columns), height, stored)

    @classmethod
    def join(cls, blocks: Sequence["Block"], width: int) -> "Block":
        """Return one block with the rows of all `blocks`, which each have `width` columns."""
        if not blocks:
            return cls.of_rows([], width)
        if len(blocks) == 1:
            return blocks[0]
        cells = pl.concat([block.text(j) for j in range(width) for block in blocks])
        types = {j: numbers.dtype for block in blocks for j, numbers in block.stored.items()}
        stored = {
            j: pl.concat([block._stored_or_nulls(j, dtype) for block in blocks])
            for j, dtype in types.items()
        }
        faults: dict[int, Fault] = {}
        height = 0
        for block in blocks:
            for j, fault in block.faults.items():
                faults.setdefault(j, fault._replace(row=height + fault.row))
            height += block.height
        return replace(blocks[0], cells=cells, height=height, stored=stored, faults=faults)

    def _stored_or_nulls(self, j: int, dtype: pl.DataType) -> pl.Series:
        """Return the stored numbers of column `j`, or nulls if this block has only text there."""
        if j in self.stored:
            return self.stored[j]
        return pl.Series(dtype=dtype).clear(self.height)

    def select(self, columns: Sequence[int]) -> "Block":
        """Return a block of the listed columns alone, in that order."""
        stored = {new: self.stored[old] for new, old in enumerate(columns) if old in self.stored}
        faults = {new: self.faults[old] for new, old in enumerate(columns) if old in self.faults}
        return Block(self.texts(columns), len(columns), self.height, stored, self.spell, faults)

    def rows(self, start: int, count: int) -> "Block":
        """Return a block of `count` rows, beginning with row `start`."""
        cells = pl.concat([self.text(j).slice(start, count) for j in range(self.width)])
        stored = {j: numbers.slice(start, count) for j, numbers in self.stored.items()}
        faults = {
            j: fault._replace(row=fault.row - start)
            for j, fault in self.faults.items()
            if fault.row < start + count
        }
        return replace(self, cells=cells.rechunk(), height=count, stored=stored, faults=faults)

    def text(self, j: int) -> pl.Series:
        """Return the text of column `j`, as [height], with null in place of a stored number."""
        return self.cells.slice(j * self.height, self.height)

    def column(self, j: int) -> pl.Series:
        """Return every cell of column `j` as text, as [height], its stored numbers included."""
        text = self.text(j)
        if j in self.stored:
            return text.fill_null(self.spell(self.stored[j]))
        return text

    def texts(self, columns: Sequence[int]) -> pl.Series:
        """Return the text of the listed columns, one after another, as [columns * height]."""
        if list(columns) == list(range(self.width)):
            return self.cells
        return pl.concat([self.text(j) for j in columns])


@dataclass(frozen=True)
class ReadRequest:
    """What a caller asks of a format's reader: the user's options, and the limits to hold.

    The limits are for uploads, since a small file can unpack to very much. By default there are
    none, and the whole table is one block.
    """

    options: ReadOptions
    expected: Sequence[str] = ()  # likely column names, which tell the header from a title
    block_cells: int = _UNLIMITED  # roughly the most cells in one block
    max_cells: int = _UNLIMITED  # in the whole table
    max_bytes: int = _UNLIMITED  # of text, once it is unpacked
    numbers: Collection[str] = ()  # columns that should hold numbers, whose spelling nobody needs

    @property
    def is_limited(self) -> bool:
        """Whether the caller limits how far the file may unpack."""
        return self.max_bytes < _UNLIMITED

    def too_large(self) -> LimitError:
        """Return the error for a table that has too many cells or lines."""
        return LimitError(
            f"The file has too many lines, or over {self.max_cells:,} cells. Split it."
        )

    def block_rows(self, width: int) -> int:
        """Return how many rows of `width` cells make one block."""
        return max(self.block_cells // max(width, 1), _FEWEST_BLOCK_ROWS)


@dataclass(frozen=True)
class Grid:
    """A table whose header has been read, and whose rows are read as `blocks` is consumed.

    Attributes
    ----------
    names
        The column names.
    blocks
        The rows, a block at a time. They can be read once.
    decimal_point
        Whether 1.234 is a fraction, and not a thousand or so, unless the file shows otherwise.
    notes
        Choices that were made in reading, to report to the user.
    rows
        The number of rows, if it is known before they are read.
    row_names
        The columns that hold a saved index, such as pandas and R write.
    categories
        The columns that the format declares to hold categories.
    amounts
        The columns that it declares to hold amounts, so that as labels they are never classes.
    counts_days
        Whether a plain number may be a duration in days, as it may in a workbook.
    blocks_of
        Returns blocks of the listed columns, if the format can leave the others packed.
    """

    names: list[str]
    blocks: Iterator[Block]
    decimal_point: bool = True
    notes: list[str] = field(default_factory=list)
    rows: int | None = None
    row_names: Collection[int] = ()
    categories: Collection[int] = ()
    amounts: Collection[int] = ()
    counts_days: bool = False
    blocks_of: Callable[[Sequence[int]], Iterator[Block]] | None = None


def batches(rows: Iterable[T], width: int, request: ReadRequest) -> Iterator[list[T]]:
    """Split rows of `width` cells into lists, each of which is to become one block."""
    most_in_memory = max(_MOST_BATCH_CELLS // width, _FEWEST_BLOCK_ROWS)
    size = min(request.block_rows(width), most_in_memory)
    remaining = iter(rows)
    while batch := list(islice(remaining, size)):
        yield batch


def text_blocks(rows: Iterable[Row], width: int, request: ReadRequest) -> Iterator[Block]:
    """Gather rows of `width` strings into blocks."""
    for batch in batches(rows, width, request):
        yield Block.of_rows(batch, width)
