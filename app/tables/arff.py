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

    lines = _Lines(text)
    with lines.readable():
        content = arff.load(lines, return_type=arff.DENSE_GEN)
    names = grid.checked_names([name for name, _ in content["attributes"]])
    nominal = {j for j, (_, kind) in enumerate(content["attributes"]) if isinstance(kind, list)}
    batches = grid.batches(_rows(content["data"], lines, request), len(names), request)
    return Grid(names, (Block.of_rows(rows, len(names)) for rows in batches), categories=nominal)


class _Lines:
    def __init__(self, text: IO[str]) -> None:
        self._text, self._number = text, 0

    def __iter__(self) -> Iterator[str]:
        declared = 0
        while line := self._text.readline():
            self._number += 1
            declares = line.lstrip().startswith("@")
            declared += declares
            if declared > MAX_COLUMNS + 2 or line.count(",") > MAX_COLUMNS:
                raise LimitError(f"There are over {MAX_COLUMNS:,} columns, or values on one line.")
            if found := _RETYPED.match(line):
                line = f"{found[1]} {found[2]} {'string' if found[3] else 'numeric'}"
            yield " ".join(line.split(None, 1)) if declares else line

    @contextmanager
    def readable(self) -> Iterator[None]:
        import arff

        try:
            yield
        except (InputError, UnicodeError):
            raise
        except (arff.ArffException, ValueError, LookupError) as error:
            # Not `str(error)`, which fails on a value that holds a per cent sign.
            cause = getattr(error, "message", None) or "Bad declaration, at line %d."
            cause = " ".join(cause.replace("%d", str(self._number)).split())[:300]
            raise InputError(f"This ARFF file cannot be read: {cause}") from error


def _rows(records: Iterator[list[Any]], lines: _Lines, request: Request) -> Iterator[Row]:
    with lines.readable():
        for count, record in enumerate(records, 1):
            if count * len(record) > request.max_cells:
                raise request.too_large()
            yield ["" if value is None else as_text(value) for value in record]
