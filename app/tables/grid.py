"""What every format is read into: a header, and blocks of cells."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, takewhile
from typing import NamedTuple, TypeVar

import polars as pl

from demur.app.tables.read_options import ReadOptions
from demur.core.data.cells import Vocabulary, as_number
from demur.core.data.schema import MAX_COLUMNS
from demur.core.data.table import check_distinct
from demur.core.errors import InputError, LimitError

T = TypeVar("T")
Row = Sequence[str]
LONG_INTEGER = 10**15  # 16 digits, of which a float may lose some
HEAD_ROWS = 50  # how far down a header is looked for


def _as_csv(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String)


class Fault(NamedTuple):
    """A cell that cannot be read. It is an error only if its column is used."""

    row: int  # in its block
    message: str


def unreadable(row: int, what: str) -> Fault:
    advice = "Give a number, a date or text in each cell, or leave the column out"
    return Fault(row, f"it holds {what}. {advice} (in training, with --ignore).")


@dataclass(frozen=True)
class Block:
    """The text, column after column, in one series: a step costs one call however wide it is.

    Numbers that the format stores as numbers are kept apart, and spelled only when asked for.
    """

    cells: pl.Series  # null where empty, or a stored number
    width: int
    height: int
    stored: Mapping[int, pl.Series] = field(default_factory=dict)  # the same keys in every block
    spell: Callable[[pl.Series], pl.Series] = _as_csv
    faults: Mapping[int, Fault] = field(default_factory=dict)  # the first of each column

    @classmethod
    def of_rows(cls, rows: Sequence[Row], width: int) -> "Block":
        cells = [cell or None for column in zip(*rows, strict=True) for cell in column]
        return cls(pl.Series(cells, dtype=pl.String), width, len(rows))

    @classmethod
    def of_columns(cls, columns: Sequence[pl.Series]) -> "Block":
        """Each holds text or numbers."""
        stored = {j: column for j, column in enumerate(columns) if column.dtype.is_numeric()}
        empty = pl.Series(dtype=pl.String).clear(len(columns[0]) if stored else 0)
        texts = [empty if j in stored else column for j, column in enumerate(columns)]
        return cls(pl.concat(texts, rechunk=True), len(columns), len(columns[0]), stored)

    @classmethod
    def join(cls, blocks: Sequence["Block"], width: int) -> "Block":
        if len(blocks) < 2:
            return blocks[0] if blocks else cls.of_rows([], width)
        cells = pl.concat([block.text(j) for j in range(width) for block in blocks], rechunk=True)
        stored = {j: pl.concat([block.stored[j] for block in blocks]) for j in blocks[0].stored}
        faults, height = dict[int, Fault](), 0
        for block in blocks:
            faults = {j: f._replace(row=height + f.row) for j, f in block.faults.items()} | faults
            height += block.height
        return replace(blocks[0], cells=cells, height=height, stored=stored, faults=faults)

    def select(self, columns: Sequence[int]) -> "Block":
        stored = {k: self.stored[j] for k, j in enumerate(columns) if j in self.stored}
        faults = {k: self.faults[j] for k, j in enumerate(columns) if j in self.faults}
        return Block(self.texts(columns), len(columns), self.height, stored, self.spell, faults)

    def rows(self, start: int, count: int) -> "Block":
        cells = pl.concat([self.text(j).slice(start, count) for j in range(self.width)])
        stored = {j: numbers.slice(start, count) for j, numbers in self.stored.items()}
        moved = {j: f._replace(row=f.row - start) for j, f in self.faults.items()}
        faults = {j: fault for j, fault in moved.items() if fault.row < count}
        return replace(self, cells=cells.rechunk(), height=count, stored=stored, faults=faults)

    def text(self, j: int) -> pl.Series:
        """Without the stored numbers."""
        return self.cells.slice(j * self.height, self.height)

    def column(self, j: int) -> pl.Series:
        """Every cell as text."""
        text = self.text(j)
        return text.fill_null(self.spell(self.stored[j])) if j in self.stored else text

    def texts(self, columns: Sequence[int]) -> pl.Series:
        if list(columns) == list(range(self.width)):
            return self.cells
        return pl.concat([self.text(j) for j in columns], rechunk=True)


@dataclass(frozen=True)
class Request:
    """What a caller asks of a format's reader."""

    options: ReadOptions
    expected: Sequence[str] = ()  # names that tell the header from a title
    block_cells: int = 2**62  # roughly the most cells in one block
    max_cells: int = 2**62  # a small file can unpack to very many
    max_bytes: int = 2**62  # of text, once unpacked

    @property
    def is_limited(self) -> bool:
        return self.max_bytes < Request.max_bytes

    def too_large(self) -> LimitError:
        return LimitError(
            f"The file has too many lines, or over {self.max_cells:,} cells. Split it."
        )

    def block_rows(self, width: int) -> int:
        return max(self.block_cells // max(width, 1), 128)


@dataclass(frozen=True)
class Grid:
    names: list[str]
    blocks: Iterator[Block]
    points: bool = True  # whether 1.234 is a fraction unless the file shows otherwise
    notes: list[str] = field(default_factory=list)  # choices to report to the user
    rows: int | None = None  # if the format states it
    row_names: Collection[int] = ()  # the columns of a saved index
    categories: Collection[int] = ()  # the columns that the format declares as such
    counts_days: bool = False  # whether a plain number may be a duration in days
    # For a format that can read some columns and leave the others packed.
    blocks_of: Callable[[Sequence[int]], Iterator[Block]] | None = None


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def matches(row: Row, expected: Sequence[str]) -> int:
    names = Vocabulary([cell.strip() for cell in row])
    return sum(names.find(name) is not None for name in expected[:50])


def find_header(head: Sequence[Row], request: Request) -> int:
    """The header's place among the first rows; -1 if the user says that there is none."""
    if not any(map(filled, head)):
        raise InputError("The file is empty. It needs a row of column names, then the rows.")
    chosen = request.options.header_row
    if chosen is not None:
        if chosen > len(head) or (chosen and not filled(head[chosen - 1])):
            raise InputError(f"Row {chosen} is empty, so it cannot be the header.")
        return chosen - 1
    counts = [filled(row) + _index_width(row, under) for row, under in pairwise([*head, ()])]
    usual = sorted(filter(None, counts))[sum(map(bool, counts)) // 2]
    wide = [i for i, count in enumerate(counts) if 2 * count > usual]
    return max(wide, key=lambda i: (matches(head[i], request.expected), counts[i] >= usual - 1))


def _index_width(row: Row, under: Row) -> int:
    """The unnamed cells of a header that stand over a saved index. Under a title come names."""
    blank = len(unnamed_first(row))
    if not blank or blank + filled(row) != len(under) or not filled(row):
        return 0
    return filled(under[:blank]) * any(as_number(cell) is not None for cell in under[:50])


def is_header(row: Row, request: Request) -> bool:
    """Whether a first row is the header beyond doubt, which saves looking further."""
    names = set(request.expected)
    return request.options.header_row is None and len(names) > 1 and names.issubset(row)


def names_of(head: Sequence[Row], place: int, request: Request) -> list[str]:
    if place < 0:
        return [f"x{j}" for j in range(max(map(len, head)))]
    row = head[place]
    counted = [cell.strip() for cell in row] == [str(j) for j in range(len(row))]
    guessed = request.options.header_row is None and not counted
    numbers = [cell for cell in row if as_number(cell) is not None]
    # Wavelengths may name columns, but not the same one twice.
    like_data = len(numbers) == filled(row) or len(set(numbers)) < len(numbers)
    if guessed and like_data and not matches(row, request.expected):
        flag = request.options.flag
        raise InputError(
            f"The first row holds numbers, not column names. Pass {flag('header_row', '0')} if "
            f"there is no header, or {flag('header_row', str(place + 1))} if these are the names."
        )
    return checked_names(row)


def checked_names(row: Row) -> list[str]:
    if len(row) > MAX_COLUMNS:
        raise LimitError(f"There are {len(row):,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = [cell.strip() or f"column {j}" for j, cell in enumerate(row, 1)]
    check_distinct(names)
    return names


def unnamed_first(header: Row) -> range:
    """pandas and R write an index under no name, before the other columns."""
    return range(sum(1 for _ in takewhile(lambda cell: not cell.strip(), header)))


def header_note(place: int) -> list[str]:
    return [f"The header is row {place + 1}; what stands above it was skipped."] * (place > 0)


def batches(rows: Iterable[T], width: int, request: Request) -> Iterator[list[T]]:
    """The rows of each block."""
    rows, size = iter(rows), min(request.block_rows(width), max(2**20 // width, 128))
    while part := list(islice(rows, size)):
        yield part
