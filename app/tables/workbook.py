"""Read a table from a sheet of an Excel workbook, with openpyxl."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import chain, count, islice
from typing import IO, Any

import polars as pl
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter

from demur.app.tables import header
from demur.app.tables.grid import Block, Fault, Grid, ReadRequest, batches
from demur.app.tables.packing import unpacks_too_far
from demur.app.tables.workbook_parts import CheckedArchive
from demur.core.data.cells import LONG_INTEGER, as_text
from demur.core.data.kinds.duration import duration_text
from demur.core.errors import DemurError, InputError

# openpyxl warns of styles and extensions, which do not matter here. The filter is set once, since
# `catch_warnings` would change the filters of every thread.
warnings.filterwarnings("ignore", module=r"openpyxl\.")

# A row of numbers, text, booleans, dates and times, with None if empty and a Fault if unreadable.
_Values = list[object]
_NO_TABLE = -1  # the score of a sheet with under two rows, which any table beats


class _WorkbookReader(ExcelReader):
    """openpyxl's reader of saved values, which opens every part through a `CheckedArchive`."""

    def __init__(self, file: IO[bytes], request: ReadRequest) -> None:
        super().__init__(file, read_only=True, data_only=True, keep_links=False)
        self.archive = CheckedArchive(file, request)
        self.read()

    def read_chartsheet(self, *_: object) -> None:
        """Skip a sheet that is a chart, since it holds no table."""


def open_workbook(file: IO[bytes], request: ReadRequest) -> Grid:
    """Choose a workbook's sheet, find its header, and return its grid."""
    with _damage_reported():
        book = _WorkbookReader(file, request).wb
    sheet = _choose_sheet(book.worksheets, request)
    rows = _sheet_rows(sheet, request)
    first_rows = list(islice(rows, header.head_length(request)))
    head = [list(map(_cell_text, row)) for row in first_rows]
    place = header.find_header(head, request)
    names = header.column_names(head, place, request)
    notes = header.skipped_rows_notes(place)
    if len(book.worksheets) > 1:
        notes.insert(0, f"Read the sheet {sheet.title!r}.")
    body = _fit_to_header(chain(first_rows[place + 1 :], rows), len(names))
    return Grid(
        names,
        map(_as_block, batches(body, len(names), request)),
        decimal_point=False,
        notes=notes,
        row_names=header.index_columns(head, place),
        counts_days=True,
    )


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Turn whatever a damaged workbook raises into an InputError, and let demur's errors pass."""
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever zip, XML or its own code raises
        for cause in (error, error.__cause__):  # it may wrap an error of `CheckedArchive`
            if isinstance(cause, DemurError):
                raise cause from None
        raise InputError(
            f"This is not a whole .xlsx workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _choose_sheet(sheets: list[Any], request: ReadRequest) -> Any:
    """Return the sheet that the user named, or else the only one that best fits the request."""
    title = request.options.sheet
    if title is None:
        candidates = _likeliest_sheets(sheets, request)
    else:
        candidates = [sheet for sheet in sheets if sheet.title.casefold() == title.casefold()]
    if len(candidates) == 1:
        return candidates[0]
    cause = "Several sheets could hold the table" if candidates else f"No sheet is called {title!r}"
    titles = ", ".join(repr(sheet.title) for sheet in candidates or sheets)
    raise InputError(f"{cause}. Pass {request.options.flag('sheet', 'NAME')}: {titles}.")


def _likeliest_sheets(sheets: list[Any], request: ReadRequest) -> list[Any]:
    """Return the sheets that have the most expected names. Hidden ones count only if all are."""
    candidates = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(candidates) < 2:
        return candidates
    scores = [_sheet_score(sheet, request) for sheet in candidates]
    best = max(scores)
    return [sheet for sheet, score in zip(candidates, scores, strict=True) if score == best]


def _sheet_score(sheet: Any, request: ReadRequest) -> int:
    """Return the most expected names that any of a sheet's first rows has, or `_NO_TABLE`."""
    first_rows = islice(_sheet_rows(sheet, request), header.HEAD_ROWS)
    head = [list(map(_cell_text, row)) for row in first_rows if row]
    if len(head) < 2:
        return _NO_TABLE
    return max(header.count_expected(row, request.expected) for row in head)


def _sheet_rows(sheet: Any, request: ReadRequest) -> Iterator[_Values]:
    """Yield each row of a sheet without the empty cells at its end, within the request's limits.

    A formula that has no saved value becomes a `Fault`.
    """
    sheet.reset_dimensions()  # some writers state them wrongly
    rows = sheet.iter_rows(values_only=True)
    uncalculated = sheet.parent._archive.uncalculated_formulas(sheet._worksheet_path)
    cell_count = 0
    text_length = 0
    for row_number in count(1):
        with _damage_reported():
            values = next(rows, None)
        if values is None:
            return
        row = list(values)
        cell_count += 1 + len(row)  # an empty row takes time too
        # Cells share their strings, so the file's size does not bound their text.
        text_length += sum(len(value) for value in row if type(value) is str)
        if cell_count > request.max_cells:
            raise request.too_large()
        if text_length > request.max_bytes:
            raise unpacks_too_far(request.max_bytes)
        for column in uncalculated.get(row_number, ()):
            # A slice also serves if the row ends before that cell.
            row[column - 1 : column] = [_formula_fault(row_number, column)]
        while row and _is_empty(row[-1]):
            row.pop()
        yield row


def _formula_fault(row_number: int, column_number: int) -> Fault:
    """Return the fault of a formula with no saved value. `_as_block` sets its row in the block."""
    cell = f"{get_column_letter(column_number)}{row_number}"
    return Fault(
        0,
        f"the cell {cell} holds a formula with no saved value. Open the workbook in a spreadsheet, "
        "let it calculate, and save it from there.",
    )


def _cell_text(value: object) -> str:
    """Return a cell's value as text, with a date in ISO form. A fault or an empty cell is ""."""
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, timedelta):
        return duration_text(value.total_seconds())
    if value is None or type(value) is Fault:
        return ""
    return as_text(value)


def _is_empty(value: object) -> bool:
    """Say whether a cell holds nothing, or only white space."""
    return value is None or (isinstance(value, str) and not value.strip())


def _fit_to_header(rows: Iterator[_Values], width: int) -> Iterator[_Values]:
    """Yield the rows that are not empty, padded or cut to `width`. What lies beyond is a remark."""
    for row in rows:
        cells = row[:width]
        if not all(map(_is_empty, cells)):
            yield cells + [None] * (width - len(cells))


def _as_block(rows: list[_Values]) -> Block:
    """Gather the cells of equally long rows. Any column may hold both stored numbers and text."""
    texts: list[str | None] = []
    stored = {}
    faults = {}
    for j, column in enumerate(zip(*rows, strict=True)):
        # A long integer becomes text, since a float would lose its last digits.
        numbers = [
            value
            if type(value) is float or (type(value) is int and abs(value) < LONG_INTEGER)
            else None
            for value in column
        ]
        stored[j] = pl.Series(numbers, dtype=pl.Float64)
        texts += [
            (_cell_text(value) or None) if number is None else None
            for value, number in zip(column, numbers, strict=True)
        ]
        if Fault in map(type, column):
            faults[j] = next(
                value._replace(row=row) for row, value in enumerate(column) if type(value) is Fault
            )
    cells = pl.Series(texts, dtype=pl.String)
    return Block(
        cells=cells,
        width=len(stored),
        height=len(rows),
        stored=stored,
        spell=_spell_as_shown,
        faults=faults,
    )


def _spell_as_shown(numbers: pl.Series) -> pl.Series:
    """Return stored numbers as text. A workbook does not tell 12 from 12.0, and shows 12."""
    return pl.Series([_cell_text(number) or None for number in numbers], dtype=pl.String)
