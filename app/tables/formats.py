"""Open a file in the format that its content shows. The longer readers have their own modules."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import chardet
import polars as pl

from demur.app.tables.delimited import open_delimited
from demur.app.tables.grid import CELL_BYTES, Block, Grid, Request, checked_names
from demur.app.tables.json_lines import COMMENTS, open_json
from demur.core.errors import InputError

_EXAMINED = 4 << 20  # bytes
_NUMERIC_RUNS = re.compile(rb"[-0-9.,;\t\r\n]{3,}")  # among these, a detector overlooks the words
_COMMENTS = re.compile(rf"\A(\s*({'|'.join(COMMENTS)}).*\n)+")
_ARRAY = re.compile(r"\[\s*[{\]]")
_OTHERS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF": "a PDF. Save the table as .xlsx or CSV",
}


def open_grid(file: IO[bytes], request: Request) -> Grid:
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PK\x03\x04"):
        from demur.app.tables.workbook import open_workbook

        return open_workbook(file, request)
    if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t_":
        return _open_parquet(file, request)
    for magic, what in _OTHERS.items():
        if start.startswith(magic):
            raise InputError(f"The file is {what}.")
    return _open_text(file, request)


def _open_text(file: IO[bytes], request: Request) -> Grid:
    encoding = request.options.encoding or _encoding(file)
    encoding = "utf-8-sig" if encoding.lower() in ("ascii", "utf-8", "utf8") else encoding
    file.seek(0)
    text = io.TextIOWrapper(file, encoding)
    with _decodable(encoding, request):
        start = _COMMENTS.sub("", text.read(1024)).lstrip()
        text.seek(0)
        array = bool(_ARRAY.match(start))
        is_json = array or start.startswith("{")
        grid = open_json(text, array, request) if is_json else open_delimited(text, request)
    if not (request.options.encoding or encoding.lower().startswith("utf")):
        grid.notes.append(
            f"The file is not UTF-8, and was read as {encoding}. If its letters come out wrong, "
            f"pass {request.options.flag('encoding', 'NAME')}."
        )
    return replace(grid, blocks=_decoded(grid.blocks, text, request))


def _encoding(file: IO[bytes]) -> str:
    words, era = _NUMERIC_RUNS.sub(b" ", file.read(_EXAMINED)), chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(words, encoding_era=era, max_bytes=_EXAMINED, prefer_superset=False)
    if found["encoding"] is None:
        raise InputError("This is not a table. demur reads CSV, TSV, xlsx, Parquet and JSON Lines.")
    return found["encoding"]


@contextmanager
def _decodable(encoding: str, request: Request) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"The file is not all {encoding.removesuffix('-sig')} ({error}). Save it as UTF-8, or "
            f"pass {request.options.flag('encoding', 'NAME')}."
        ) from None


def _decoded(blocks: Iterator[Block], text: io.TextIOWrapper, request: Request) -> Iterator[Block]:
    with _decodable(text.encoding, request):
        yield from blocks
    text.detach()  # or it would close the caller's file


def _open_parquet(file: IO[bytes], request: Request) -> Grid:
    name = getattr(file, "name", None)
    with _whole_parquet():
        scan = pl.scan_parquet(Path(name).resolve() if name else file.read(), glob=False)
        types, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
    if not types:
        raise InputError("The file has no columns.")
    if rows * len(types) > request.max_cells:
        raise request.too_large()
    size = min(request.block_rows(len(types)), 2**24)
    return Grid(checked_names(types.names()), _parquet_blocks(scan, rows, size, request), rows=rows)


@contextmanager
def _whole_parquet() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"This is not a whole Parquet file ({cause}). Write it again.") from error


def _parquet_blocks(scan: pl.LazyFrame, rows: int, size: int, request: Request) -> Iterator[Block]:
    unpacked = 0
    for start in range(0, rows, size):
        with _whole_parquet():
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
