"""Weka's and OpenML's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from demur.app.tables import grid
from demur.app.tables.grid import Block, Grid, Request, Row
from demur.core.data.cells import as_text
from demur.core.data.schema import MAX_COLUMNS
from demur.core.errors import InputError, LimitError

# The library has no dates, and cuts the fraction off an "integer", which Weka keeps.
_RETYPED = re.compile(
    r"""\s*(@attribute)\s+("[^"]*"|'[^']*'|\S+)\s+(?:(date)\b.*|integer\s*$)""", re.IGNORECASE
)


def is_arff(text: IO[str]) -> bool:
    lines = map(str.strip, iter(text.readline, ""))
    first = next((line for line in lines if line and not line.startswith("%")), "")
    text.seek(0)
    return first[:9].lower() == "@relation"


def open_arff(text: IO[str], request: Request) -> Grid:
    import arff

    with _readable():
        content = arff.load(_lines(text), return_type=arff.DENSE_GEN)
    names = grid.checked_names([name for name, _ in content["attributes"]])
    nominal = {j for j, (_, kind) in enumerate(content["attributes"]) if isinstance(kind, list)}
    batches = grid.batches(_rows(content["data"], request), len(names), request)
    return Grid(names, (Block.of_rows(rows, len(names)) for rows in batches), categories=nominal)


def _lines(text: IO[str]) -> Iterator[str]:
    declared = 0
    for line in iter(text.readline, ""):
        declared += line.lstrip().startswith("@")
        if declared > MAX_COLUMNS + 2 or line.count(",") > MAX_COLUMNS:
            raise LimitError(f"There are over {MAX_COLUMNS:,} columns, or values on one line.")
        if found := _RETYPED.match(line):
            line = f"{found[1]} {found[2]} {'string' if found[3] else 'numeric'}"
        yield line.replace("\t", " ", 1) if line.lstrip().startswith("@") else line


def _rows(records: Iterator[list[Any]], request: Request) -> Iterator[Row]:
    with _readable():
        for count, record in enumerate(records, 1):
            if count * len(record) > request.max_cells:
                raise request.too_large()
            yield ["" if value is None else as_text(value) for value in record]


@contextmanager
def _readable() -> Iterator[None]:
    import arff

    try:
        yield
    except arff.ArffException as error:
        raise InputError(f"This ARFF file cannot be read: {_cause(error)}") from error


def _cause(error: Any) -> str:
    """The library's own formatting fails on a value that holds a per cent sign."""
    return " ".join(str(error.message).replace("%d", str(error.line)).split())[:300]
