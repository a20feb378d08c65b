"""JSON Lines, or one JSON array of objects. A key that a row lacks is missing."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

from demur.app.tables import grid
from demur.app.tables.grid import Block, Fault, Grid, Request
from demur.core.data.cells import as_text, fold, quoted
from demur.core.errors import InputError, LimitError

COMMENTS = ("#", "//")  # a line that starts so holds no row
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def _fraction(text: str) -> str:
    """Spelled so that it cannot be taken for thousands."""
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


# Numbers keep their spelling, as in CSV.
_decode = json.JSONDecoder(parse_float=_fraction, parse_int=str, parse_constant=str).decode


def open_json(text: IO[str], array: bool, request: Request) -> Grid:
    """Reads twice: any row may bring a new column."""
    places: dict[str, int] = {}
    folded: dict[str, int] = {}
    keys: list[str] = []
    rows = 0
    for record in _records(text, array, request):
        rows += 1
        for key in [key for key in record if key not in places]:
            twin = folded.setdefault(fold(key), len(keys))
            places[key] = len(keys) if twin < len(keys) and keys[twin] in record else twin
            if places[key] == len(keys):
                keys.append(key)
        if rows * len(keys) > request.max_cells:
            raise request.too_large()
    if not keys:
        raise InputError("The file is empty. It needs one JSON object on each line.")
    names = grid.checked_names([_text(key) for key in keys])
    batches = grid.batches(_records(text, array, request), len(keys), request)
    blocks = (_block(records, places, len(keys)) for records in batches)
    return Grid(names, blocks, rows=rows, row_names=grid.unnamed_first(keys))


def _records(text: IO[str], array: bool, request: Request) -> Iterator[dict[str, Any]]:
    text.seek(0)
    lines = ("\n" if line.startswith(COMMENTS) else line for line in iter(text.readline, ""))
    items: Iterable[tuple[int, Any]]
    if array:
        items = enumerate(_parsed("".join(lines), 1, request), 1)
    else:
        items = ((n, _parsed(line, n, request)) for n, line in enumerate(lines, 1) if line.strip())
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f"Row {number} is {quoted(item)}, not an object with column names.")
        yield item


def _parsed(text: str, line: int, request: Request) -> Any:
    most = request.max_cells // 8  # a parsed value takes several times a cell's memory
    if len(text) > most and sum(map(text.count, ",[{")) > most:
        raise LimitError(f"Line {line} starts over {most:,} JSON values. Send an object a line.")
    try:
        return _decode(text.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {line + error.lineno - 1} is not JSON: {error.msg} at character {error.colno}. "
            "Write one whole object on each line."
        ) from None
    except RecursionError:
        raise LimitError(f"Line {line} is nested too deeply. A row is a flat object.") from None


def _block(records: list[dict[str, Any]], places: dict[str, int], width: int) -> Block:
    rows, faults = [[""] * width for _ in records], dict[int, Fault]()
    for at, (row, record) in enumerate(zip(rows, records, strict=True)):
        for key, value in record.items():
            if type(value) not in (list, dict):
                row[places[key]] = _text(value)
            elif places[key] not in faults:
                faults[places[key]] = grid.unreadable(at, "a list or an object")
    return replace(Block.of_rows(rows, width), faults=faults)


def _text(value: object) -> str:
    text = "" if value is None else as_text(value)
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates
