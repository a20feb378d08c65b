"""Read Parquet. Only the columns in use are unpacked, and only once their size is known."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from demur.app.tables.grid import Block, Fault, Grid, ReadRequest, null_texts, unreadable
from demur.app.tables.header import checked_names
from demur.app.tables.packing import unpacks_too_far
from demur.app.tables.parquet_pages import Footer
from demur.core.data.frames import PERIOD, stored_index
from demur.core.data.periods import period_starts
from demur.core.errors import DemurError, InputError

# Without this, polars panics at a zone like +05:30. Moments are stored in UTC, whatever the zone.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

# What polars and `Footer` raise at content that they cannot read.
_READ_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    ValueError,
    LookupError,
    TypeError,
)
_BYTES_PER_NUMBER = 9  # what a cell may take besides its text: 8 for a number, and 1 to spare
_MOST_BLOCK_ROWS = 2**24  # a slice needs a finite length, even if a block may have any size
_MOST_DECIMAL_DIGITS = 38  # polars holds a decimal in 128 bits
_UUID_BYTES = 16
_UUID_PARTS = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"  # of its hexadecimal digits


def open_parquet(file: IO[bytes], request: ReadRequest) -> Grid:
    """Read a Parquet file's description, and return a grid that can read chosen columns alone."""
    # Given a path, polars reads only the parts of the file that it needs.
    file_name = getattr(file, "name", None)
    source = Path(file_name).resolve() if isinstance(file_name, str) else file.read()
    with _damage_reported():
        footer = None
        if isinstance(source, bytes) and request.is_limited:
            # This comes before polars, which would hold a footer of any size in memory.
            footer = Footer(source)
        scan = pl.scan_parquet(source, glob=False)
        types = scan.collect_schema()
        row_count = scan.select(pl.len()).collect().item()
        pandas_metadata = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}"))
        index_names = stored_index(pandas_metadata)
    if not types:
        raise InputError("The file has no columns.")
    names = types.names()
    table = _ParquetTable(scan, types, row_count, footer, request)
    return Grid(
        checked_names(names),
        table.blocks(range(len(names))),
        rows=row_count,
        row_names={j for j, name in enumerate(names) if name in index_names},
        blocks_of=table.blocks,
    )


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Turn whatever a damaged Parquet file raises into an InputError."""
    try:
        yield
    except DemurError:
        raise
    except (*_READ_ERRORS, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"This is not a whole Parquet file ({cause}). Write it again.") from error


@dataclass(frozen=True)
class _ParquetTable:
    """A Parquet file whose description has been read, and whose columns are still packed."""

    scan: pl.LazyFrame
    types: pl.Schema
    row_count: int
    footer: Footer | None  # None if there are no limits to hold
    request: ReadRequest

    def blocks(self, places: Sequence[int]) -> Iterator[Block]:
        """Yield the columns at `places`, a batch of rows at a time, within the request's limits."""
        request = self.request
        all_names = self.types.names()
        names = [all_names[j] for j in places]
        if self.row_count * len(names) > request.max_cells:
            raise request.too_large()
        type_faults = {name: fault for name in names if (fault := _fault_of_type(self.types[name]))}
        readable = [name for name in names if name not in type_faults]
        block_rows = self._safe_block_rows(readable)
        text_bytes = 0
        for start in range(0, self.row_count, block_rows):
            frame = self._read(readable, start, block_rows)
            # Rows that repeat a value still share its memory here, so they are measured first.
            text_bytes += sum(map(_text_bytes, frame))
            if text_bytes > request.max_bytes:
                raise unpacks_too_far(request.max_bytes)
            columns = {column.name: _convert(column) for column in frame} | type_faults
            height = min(block_rows, self.row_count - start)
            yield _as_block([columns[name] for name in names], height)

    def _safe_block_rows(self, names: list[str]) -> int:
        """Return how many rows of these columns may be unpacked at once.

        The columns are refused if their pages alone unpack to more than the request allows.
        """
        request = self.request
        widest_value = 0
        if self.footer is not None:
            most_bytes = request.max_bytes + _BYTES_PER_NUMBER * self.row_count * len(names)
            page_bytes = 0
            with _damage_reported():
                for page in self.footer.pages(names):
                    page_bytes += page.size
                    widest_value = max(widest_value, page.widest_value)
                    if page_bytes > most_bytes:
                        raise unpacks_too_far(request.max_bytes)
        widest_row = max(widest_value * len(names), 1)
        rows_within_limit = max(request.max_bytes // widest_row, 1)
        return min(request.block_rows(len(names)), rows_within_limit, _MOST_BLOCK_ROWS)

    def _read(self, names: list[str], start: int, count: int) -> pl.DataFrame:
        """Unpack `count` rows of the named columns, beginning with row `start`."""
        # They are selected by place, since polars would take a name like ^a$ for a pattern.
        wanted = set(names)
        places = [j for j, name in enumerate(self.types) if name in wanted]
        with _damage_reported():
            return self.scan.select(pl.nth(places)).slice(start, count).collect()


def _as_block(columns: list[pl.Series | Fault], height: int) -> Block:
    """Return the cells of `height` rows. A column that is given as a fault is left empty."""
    faults = {j: column for j, column in enumerate(columns) if isinstance(column, Fault)}
    cells = [null_texts(height) if isinstance(column, Fault) else column for column in columns]
    return replace(Block.of_columns(cells), faults=faults)


def _fault_of_type(dtype: Any) -> Fault | None:
    """Return the fault of a column whose type cannot be read, or None if the type can be."""
    if isinstance(dtype, pl.BaseExtension):
        dtype = dtype.ext_storage()
    if dtype.is_nested():
        return unreadable(0, "lists or records")
    if isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MOST_DECIMAL_DIGITS:
        return unreadable(0, f"decimals of over {_MOST_DECIMAL_DIGITS} digits")
    return None


def _text_bytes(column: pl.Series) -> int:
    """Return the bytes that a column's text or binary values take, counting every repeat."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).cast(pl.Binary)
    if column.dtype != pl.Binary:
        return 0
    return int(column.bin.size().cast(pl.Int64).sum())


def _convert(column: pl.Series) -> pl.Series | Fault:
    """Return a column as numbers or as text, or a fault if it is neither."""
    try:
        return _numbers_or_text(_without_extension(column))
    except _READ_ERRORS:
        is_binary = column.dtype == pl.Binary
        return unreadable(0, "binary data" if is_binary else "values of an unknown kind")


def _without_extension(column: pl.Series) -> pl.Series:
    """Return a column of an Arrow extension type in a plain type, and any other as it is.

    A period of pandas becomes the moment at which it starts.
    """
    dtype = column.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return column
    storage = column.ext.storage()
    if dtype.ext_name() == PERIOD:
        return pl.Series(period_starts(storage.to_numpy(), dtype.ext_metadata() or ""))
    if dtype.ext_name() == "arrow.bool8":
        return storage.cast(pl.Boolean)
    return storage


def _numbers_or_text(column: pl.Series) -> pl.Series:
    """Return numbers as they are, and other values as text whose spelling shows their type."""
    dtype = column.dtype
    if dtype.is_numeric():
        return column
    if dtype in (pl.Duration, pl.Time):
        return column.dt.to_string("iso")
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        column = column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        # Bytes that are not UTF-8 can still be read if they are UUIDs.
        if dtype != pl.Binary or (column.bin.size() != _UUID_BYTES).any():
            raise
        return column.bin.encode("hex").str.replace(_UUID_PARTS, "$1-$2-$3-$4-$5")
