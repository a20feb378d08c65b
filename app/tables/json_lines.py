"""Read JSON Lines, or one JSON array of objects. A key that a row lacks is a missing value."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any

from demur.app.tables.grid import Block, Fault, Grid, ReadRequest, batches, unreadable
from demur.app.tables.header import checked_names, unnamed_first_columns
from demur.core.data.cells import as_text, fold, quoted
from demur.core.errors import InputError, LimitError

COMMENT_MARKS = ("#", "//")  # a line that starts with one holds no row
_CELLS_PER_VALUE = 8  # a parsed value takes several times the memory of a cell in a block
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def _unambiguous_fraction(text: str) -> str:
    """Return a JSON fraction's text, with 1.234 as 1.2340, which nobody can take for 1,234."""
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


# Numbers stay text, so that they are typed by the same rules as the cells of a CSV file.
_decode = json.JSONDecoder(
    parse_float=_unambiguous_fraction, parse_int=str, parse_constant=str
).decode


def open_json(text: IO[str], is_array: bool, request: ReadRequest) -> Grid:
    """Return the grid of a JSON array, or of a file with one JSON object on each line.

    The file is read twice, first for its columns, since any row may bring a new one.
    """
    columns = _Columns()
    row_count = 0
    for record in _records(text, is_array, request):
        row_count += 1
        for key in record:
            if key not in columns.places:
                columns.add(key, record)
        if row_count * len(columns.keys) > request.max_cells:
            raise request.too_large()
    if not columns.keys:
        raise InputError("The file is empty. It needs one JSON object on each line.")
    names = checked_names([_cell_text(key) for key in columns.keys])
    record_batches = batches(_records(text, is_array, request), len(names), request)
    blocks = (_as_block(records, columns.places, len(names)) for records in record_batches)
    return Grid(names, blocks, rows=row_count, row_names=unnamed_first_columns(columns.keys))


@dataclass
class _Columns:
    """The columns that a file's keys make, in the order in which they first occur."""

    keys: list[str] = field(default_factory=list)  # the first spelling of each column's key
    places: dict[str, int] = field(default_factory=dict)  # the column of every spelling
    _places_by_folded_key: dict[str, int] = field(default_factory=dict)

    def add(self, key: str, record: dict[str, Any]) -> None:
        """Give a column to a key that first occurs in `record`.

        "Age" joins an earlier column "age", unless the record holds both.
        """
        new_place = len(self.keys)
        similar_place = self._places_by_folded_key.setdefault(fold(key), new_place)
        if similar_place != new_place and self.keys[similar_place] not in record:
            self.places[key] = similar_place
        else:
            self.places[key] = new_place
            self.keys.append(key)


def _records(text: IO[str], is_array: bool, request: ReadRequest) -> Iterator[dict[str, Any]]:
    """Yield the object of each row, from the start of the file."""
    text.seek(0)
    # A comment becomes an empty line, so that the lines after it keep their numbers.
    lines = ("\n" if line.startswith(COMMENT_MARKS) else line for line in iter(text.readline, ""))
    numbered_items: Iterable[tuple[int, Any]]
    if is_array:
        numbered_items = enumerate(_parse("".join(lines), 1, request), 1)
    else:
        numbered_items = (
            (number, _parse(line, number, request))
            for number, line in enumerate(lines, 1)
            if line.strip()
        )
    for number, item in numbered_items:
        if not isinstance(item, dict):
            raise InputError(f"Row {number} is {quoted(item)}, not an object with column names.")
        yield item


def _parse(text: str, line_number: int, request: ReadRequest) -> Any:
    """Return the JSON value of a text that begins on that line, unless it is too large to parse."""
    most_values = request.max_cells // _CELLS_PER_VALUE
    # Every value inside an array or an object follows a comma or an opening bracket.
    if len(text) > most_values and sum(map(text.count, ",[{")) > most_values:
        raise LimitError(
            f"Line {line_number} starts over {most_values:,} JSON values. Send an object a line."
        )
    try:
        return _decode(text.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {line_number + error.lineno - 1} is not JSON: {error.msg} at character "
            f"{error.colno}. Write one whole object on each line."
        ) from None
    except RecursionError:
        raise LimitError(
            f"Line {line_number} is nested too deeply. A row is a flat object."
        ) from None


def _as_block(records: list[dict[str, Any]], places: dict[str, int], width: int) -> Block:
    """Return records as untyped cells, given each key's column. A nested value is a fault."""
    rows: list[list[str]] = []
    faults: dict[int, Fault] = {}
    for record in records:
        row = [""] * width
        for key, value in record.items():
            if type(value) not in (list, dict):
                row[places[key]] = _cell_text(value)
            elif places[key] not in faults:
                faults[places[key]] = unreadable(len(rows), "a list or an object")
        rows.append(row)
    return replace(Block.of_rows(rows, width), faults=faults)


def _cell_text(value: object) -> str:
    """Return a JSON value as the text of a cell, which is empty for null."""
    text = "" if value is None else as_text(value)
    if text.isascii():
        return text
    # JSON can spell a lone surrogate, which is not valid in the UTF-8 that polars holds.
    return text.encode(errors="replace").decode()
