"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import chain, count, islice
from typing import IO, Any

import polars as pl
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter

from demur.app.tables import grid
from demur.app.tables.grid import LONG_INTEGER, Block, Fault, Grid, Request
from demur.app.tables.packing import unpacks_too_far
from demur.app.tables.workbook_parts import Archive
from demur.core.data.cells import as_text
from demur.core.data.times import duration_text
from demur.core.errors import DemurError, InputError

# About styles and extensions. `catch_warnings` would change the filters of every thread.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


class _Reader(ExcelReader):
    def __init__(self, file: IO[bytes], request: Request) -> None:
        super().__init__(file, read_only=True, data_only=True, keep_links=False)
        self.archive = Archive(file, request)
        self.read()

    def read_chartsheet(self, *_: object) -> None:
        """It holds no table."""


def open_workbook(file: IO[bytes], request: Request) -> Grid:
    with _readable():
        book = _Reader(file, request).wb
    sheet = _choose(book.worksheets, request)
    rows = _rows(sheet, request)
    first = list(islice(rows, max(grid.HEAD_ROWS, request.options.header_row or 0)))
    head = [list(map(_text, row)) for row in first]
    place = grid.find_header(head, request)
    names = grid.names_of(head, place, request)
    notes = [f"Read the sheet {sheet.title!r}."] * (len(book.worksheets) > 1)
    body = _under_header(chain(first[place + 1 :], rows), len(names))
    return Grid(
        names,
        map(_block, grid.batches(body, len(names), request)),
        points=False,
        notes=notes + grid.header_note(place),
        row_names=grid.unnamed_first(head[place] if place >= 0 else ()),
        counts_days=True,
    )


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever zip, XML or its own code raises
        for cause in (error, error.__cause__):
            if isinstance(cause, DemurError):
                raise cause from None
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
    rows, cells, text = sheet.iter_rows(values_only=True), 0, 0
    uncalculated = sheet.parent._archive.uncalculated(sheet._worksheet_path)
    for number in count(1):
        with _readable():
            values = next(rows, None)
        if values is None:
            return
        row = list(values)
        cells += 1 + len(row)
        text += sum(len(value) for value in row if type(value) is str)  # cells share their strings
        if cells > request.max_cells:
            raise request.too_large()
        if text > request.max_bytes:
            raise unpacks_too_far(request.max_bytes)
        for column in uncalculated.get(number, ()):
            row[column - 1 : column] = [_without_value(f"{get_column_letter(column)}{number}")]
        while row and _is_empty(row[-1]):
            row.pop()
        yield row


def _without_value(cell: str) -> Fault:
    return Fault(
        0,
        f"the cell {cell} holds a formula with no saved value. Open the workbook in a spreadsheet, "
        "let it calculate, and save it from there.",
    )


def _text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, timedelta):
        return duration_text(value.total_seconds())
    return "" if value is None or type(value) is Fault else as_text(value)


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
    stored, faults = {}, {}
    for j, column in enumerate(zip(*rows, strict=True)):
        numbers = [
            v if type(v) is float or (type(v) is int and abs(v) < LONG_INTEGER) else None
            for v in column
        ]
        stored[j] = pl.Series(numbers, dtype=pl.Float64)
        texts += [
            _text(v) or None if n is None else None for v, n in zip(column, numbers, strict=True)
        ]
        if Fault in map(type, column):
            faults[j] = next(v._replace(row=i) for i, v in enumerate(column) if type(v) is Fault)
    return Block(pl.Series(texts, dtype=pl.String), len(stored), len(rows), stored, _spell, faults)


def _spell(numbers: pl.Series) -> pl.Series:
    """A workbook does not tell 12 from 12.0, and shows 12."""
    return pl.Series([_text(number) or None for number in numbers], dtype=pl.String)
