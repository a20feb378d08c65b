"""Parquet. Only the columns in use are unpacked, and only once their size is known."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from demur.app.tables.grid import Block, Fault, Grid, Request, checked_names, unreadable
from demur.app.tables.packing import unpacks_too_far
from demur.app.tables.parquet_pages import Footer
from demur.core.data.frames import PERIOD, stored_index
from demur.core.data.times import period_starts
from demur.core.errors import DemurError, InputError

# Or polars panics at a zone like +05:30. The moments are stored in UTC, whatever the zone.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError)
_UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"


def open_parquet(file: IO[bytes], request: Request) -> Grid:
    name = getattr(file, "name", None)
    source = Path(name).resolve() if isinstance(name, str) else file.read()
    with _whole():
        # Before polars, which would hold a description of any size in memory.
        footer = Footer(source) if isinstance(source, bytes) and request.is_limited else None
        scan = pl.scan_parquet(source, glob=False)
        types, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        described = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}"))
        index = stored_index(described)
    if not types:
        raise InputError("The file has no columns.")
    names, table = types.names(), _Table(scan, types, rows, footer, request)
    return Grid(
        checked_names(names),
        table.blocks(range(len(names))),
        rows=rows,
        row_names={j for j, name in enumerate(names) if name in index},
        blocks_of=table.blocks,
    )


@contextmanager
def _whole() -> Iterator[None]:
    try:
        yield
    except DemurError:
        raise
    except (*_FAILURES, LookupError, TypeError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"This is not a whole Parquet file ({cause}). Write it again.") from error


@dataclass(frozen=True)
class _Table:
    scan: pl.LazyFrame
    types: pl.Schema
    rows: int
    footer: Footer | None  # if there are limits to hold
    request: Request

    def blocks(self, places: Sequence[int]) -> Iterator[Block]:
        every, request = self.types.names(), self.request
        names = [every[j] for j in places]
        if self.rows * len(names) > request.max_cells:
            raise request.too_large()
        flat = [name for name in names if not _unsupported(self.types[name])]
        size, text = self._block_rows(flat), 0
        for start in range(0, self.rows, size):
            with _whole():
                frame = self.scan.select(pl.nth(self._places(flat))).slice(start, size).collect()
            text += sum(map(_text_bytes, frame))  # rows that repeat a value still share its memory
            if text > request.max_bytes:
                raise unpacks_too_far(request.max_bytes)
            read = {column.name: _plain(column) for column in frame}
            found = [read[n] if n in read else _unsupported(self.types[n]) for n in names]
            empty = pl.Series(dtype=pl.String).clear(min(size, self.rows - start))
            block = Block.of_columns([c if isinstance(c, pl.Series) else empty for c in found])
            yield replace(block, faults={k: c for k, c in enumerate(found) if isinstance(c, Fault)})

    def _places(self, names: list[str]) -> list[int]:
        """polars would take a name like ^a$ for a pattern."""
        wanted = set(names)
        return [j for j, name in enumerate(self.types) if name in wanted]

    def _block_rows(self, names: list[str]) -> int:
        request, unpacked, widest = self.request, 0, 0
        with _whole():
            for page in self.footer.pages(names) if self.footer else ():
                unpacked, widest = unpacked + page.size, max(widest, page.widest)
                if unpacked > request.max_bytes + 9 * self.rows * len(names):  # a number takes 8
                    raise unpacks_too_far(request.max_bytes)
        safe = max(request.max_bytes // max(widest * len(names), 1), 1)
        return min(request.block_rows(len(names)), safe, 2**24)


def _unsupported(dtype: Any) -> Fault | None:
    dtype = dtype.ext_storage() if isinstance(dtype, pl.BaseExtension) else dtype
    if dtype.is_nested():
        return unreadable(0, "lists or records")
    wide = isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > 38
    return unreadable(0, "decimals of over 38 digits") if wide else None


def _text_bytes(column: pl.Series) -> int:
    column = column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).cast(pl.Binary)
    return int(column.bin.size().cast(pl.Int64).sum()) if column.dtype == pl.Binary else 0


def _plain(column: pl.Series) -> pl.Series | Fault:
    """Numbers, or text in a spelling that shows what it is."""
    try:
        if isinstance(dtype := column.dtype, pl.BaseExtension):
            column = column.ext.storage()
            if dtype.ext_name() == PERIOD:
                column = pl.Series(period_starts(column.to_numpy(), dtype.ext_metadata() or ""))
            elif dtype.ext_name() == "arrow.bool8":
                column = column.cast(pl.Boolean)
        return _spelled(column)
    except (*_FAILURES, LookupError, TypeError):
        return unreadable(0, "binary data" if dtype == pl.Binary else "values of an unknown kind")


def _spelled(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        column = column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    if dtype in (pl.Duration, pl.Time):
        return column.dt.to_string("iso")
    try:
        return column if dtype.is_numeric() else column.cast(pl.String)
    except pl.exceptions.PolarsError:
        if dtype != pl.Binary or (column.bin.size() != 16).any():
            raise
        return column.bin.encode("hex").str.replace(_UUID, "$1-$2-$3-$4-$5")
