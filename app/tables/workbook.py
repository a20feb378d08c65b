"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from itertools import chain, islice
from typing import IO, Any

import openpyxl
import polars as pl

from demur.app.tables import grid
from demur.app.tables.grid import CELL_BYTES, LONG_INTEGER, Block, Grid, Request
from demur.core.data.cells import as_text
from demur.core.errors import DemurError, InputError


def open_workbook(file: IO[bytes], request: Request) -> Grid:
    with _readable():
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > (
            CELL_BYTES * request.max_cells
        ):
            raise request.too_large()
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    sheet = _choose(book.worksheets, request)
    rows = _rows(sheet, request)
    first = list(islice(rows, max(grid.HEAD_ROWS, request.options.header_row or 0)))
    head = [list(map(_text, row)) for row in first]
    place = grid.find_header(head, request)
    names = grid.names_of(head, place, request)
    notes = [f"Read the sheet {sheet.title!r}."] * (len(book.worksheets) > 1)
    body = _under_header(chain(first[place + 1 :], rows), len(names))
    blocks = map(_block, grid.batches(body, len(names), request))
    return Grid(names, blocks, points=False, notes=notes + grid.header_note(place))


@contextmanager
def _readable() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            yield
    except DemurError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip, XML or its own code raises
        raise InputError(
            f"This is not a whole .xlsx workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _choose(sheets: list[Any], request: Request) -> Any:
    """The sheet that was named, or the only one that has the expected columns."""
    wanted = request.options.sheet
    if wanted is None:
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
        fits = [_fit(sheet, request) for sheet in sheets] if sheets[1:] else [0] * len(sheets)
        found = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
    else:
        found = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
    if len(found) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in found or sheets)
        cause = "Several sheets could hold the table" if found else f"No sheet is called {wanted!r}"
        raise InputError(f"{cause}. Pass {request.options.flag('sheet', 'NAME')}: {titles}.")
    return found[0]


def _fit(sheet: Any, request: Request) -> int:
    head = [list(map(_text, row)) for row in islice(_rows(sheet, request), grid.HEAD_ROWS) if row]
    return max(grid.matches(row, request.expected) for row in head) if head[1:] else -1


def _rows(sheet: Any, request: Request) -> Iterator[list[object]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    rows, cells = sheet.iter_rows(values_only=True), 0
    while True:
        with _readable():
            part = list(islice(rows, grid.HEAD_ROWS))
        if not part:
            return
        cells += len(part) + sum(1 + len(str(v)) // CELL_BYTES for row in part for v in row)
        if cells > request.max_cells:
            raise request.too_large()
        for values in part:
            row = list(values)
            while row and _is_empty(row[-1]):
                row.pop()
            yield row


def _text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else as_text(value)


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _under_header(rows: Iterator[list[object]], width: int) -> Iterator[list[object]]:
    """Remarks to the right of the last column are no part of the table."""
    for row in rows:
        if not all(map(_is_empty, row[:width])):
            yield [*row[:width], *[None] * (width - len(row))]


def _block(rows: list[list[object]]) -> Block:
    """Any column may hold both numbers and text."""
    texts: list[str | None] = []
    stored = {}
    for j, column in enumerate(zip(*rows, strict=True)):
        numbers = [
            v if type(v) is float or (type(v) is int and abs(v) < LONG_INTEGER) else None
            for v in column
        ]
        stored[j] = pl.Series(numbers, dtype=pl.Float64)
        texts += [
            _text(v) or None if n is None else None for v, n in zip(column, numbers, strict=True)
        ]
    return Block(pl.Series(texts, dtype=pl.String), len(stored), len(rows), stored, _spell)


def _spell(numbers: pl.Series) -> pl.Series:
    """A workbook does not tell 12 from 12.0, and shows 12."""
    return pl.Series([_text(number) or None for number in numbers], dtype=pl.String)
