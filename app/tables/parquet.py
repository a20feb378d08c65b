"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from demur.app.tables.grid import CELL_BYTES, Block, Grid, Request, checked_names
from demur.core.errors import InputError


def open_parquet(file: IO[bytes], request: Request) -> Grid:
    name = getattr(file, "name", None)
    with _readable():
        scan = pl.scan_parquet(Path(name).resolve() if name else file.read(), glob=False)
        types, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
    if not types:
        raise InputError("The file has no columns.")
    if rows * len(types) > request.max_cells:
        raise request.too_large()
    size = min(request.block_rows(len(types)), 2**24)
    return Grid(checked_names(types.names()), _blocks(scan, rows, size, request), rows=rows)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"This is not a whole Parquet file ({cause}). Write it again.") from error


def _blocks(scan: pl.LazyFrame, rows: int, size: int, request: Request) -> Iterator[Block]:
    unpacked = 0
    for start in range(0, rows, size):
        with _readable():
            frame = scan.slice(start, size).collect()
            block = Block.of_columns([_text_or_numbers(column) for column in frame.get_columns()])
        unpacked += int(block.cells.str.len_bytes().cast(pl.Int64).sum())
        if unpacked > CELL_BYTES * request.max_cells:
            raise request.too_large()
        yield block


def _text_or_numbers(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series([v if v is None else str(v) for v in column.to_list()], dtype=pl.String)
    return column if column.dtype.is_numeric() else column.cast(pl.String)
