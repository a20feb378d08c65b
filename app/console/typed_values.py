"""Numbers, dates and pasted rows from forms, read as a file's cells are."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.app.tables import dates
from demur.app.tables.read_options import ReadOptions
from demur.core.data.cells import as_number, date_text, is_missing, quoted
from demur.core.data.encoding import READERS, WANTED
from demur.core.data.schema import DATE, NUMBER, TEXT
from demur.core.errors import InputError

_LARGEST = 1e100


def read_numbers(texts: Sequence[str], label: str) -> list[float | None]:
    """They share a decimal mark, like a file's column. None stands for a missing value."""
    values = np.array([as_number(text) for text in texts], np.float64)
    bad = ambiguous = np.zeros(len(texts), np.bool_)
    if np.isnan(values).any():
        # Imported here, so that a worker which gets only plain numbers never loads polars.
        from demur.app.tables.grid import Block
        from demur.app.tables.numbers import NumberReader

        block = Block.of_rows([[text.strip()] for text in texts], 1)
        (values,), (bad,), (ambiguous,) = NumberReader(ReadOptions(), points=True).read(block, [0])
    for k in np.flatnonzero(bad | ambiguous | (np.abs(values) >= _LARGEST))[:1]:
        what, text = f"{label}, value {k + 1:,}," if texts[1:] else label, texts[k].strip()
        if not ambiguous[k]:
            raise InputError(f"{what} must be a number, not {quoted(text)}.")
        raise InputError(
            f"{what} is {quoted(text)}. Is that {re.sub('[.,]', '', text)} or "
            f"{text.replace(',', '.')}? Type the one that you mean."
        )
    return [None if value != value else value for value in values.tolist()]


def read_cell(text: str, kind: int, column: str) -> Any:
    """As the API would take it in JSON."""
    label = f"“{column}”"
    if kind == TEXT or is_missing(text):
        return text or None
    if kind == NUMBER:
        return read_numbers([text], label)[0]
    if kind == DATE:
        return _read_date(text.strip(), label)
    if READERS[kind](text) is None and as_number(text) is None:
        raise InputError(f"{label} must be {WANTED[kind]}, not {quoted(text)}.")
    return text


def _read_date(text: str, label: str) -> str:
    order = dates.shown_order([text])
    found = [dates.days_of(text, one) for one in ([order] if order else ["dmy", "mdy"])]
    readings = list(dict.fromkeys(date_text(days) for days in found if days is not None))
    if not readings:
        raise InputError(f"{label} must be a date such as 2024-01-31, not {quoted(text)}.")
    if readings[1:]:
        raise InputError(
            f"{label} is {quoted(text)}. Is that {' or '.join(readings)}? "
            "Type the one that you mean."
        )
    return readings[0]


def split_cells(text: str, count: int, label: str, numbers: bool) -> list[str]:
    """Pasted from a spreadsheet's row or column, a line of CSV, or a printed array."""
    text = text.strip(" \r\n")
    if numbers:
        text = text.removeprefix("[").removesuffix("]").strip(" \r\n").removesuffix(",")
    lines = text.splitlines()
    mark = next((one for one in "\t;" if one in re.sub('"[^"]*"', "", text)), ",")
    words = text.split()
    # Between spaces or line ends, 1,5 is one number.
    apart = words[1:] and all(word.count(",") <= 1 and word.strip(",") == word for word in words)
    if mark == "," and numbers and apart:
        cells = words
    elif mark == "," and len(lines) == count:
        cells = [line.rstrip().removesuffix(",") for line in lines]
    else:
        lines = [line.rstrip().removesuffix(mark) for line in lines[:-1]] + lines[-1:]
        try:
            rows = list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
        except csv.Error:
            raise InputError(f"{label} has a value that is too long.") from None
        cells = [cell for row in rows for cell in row]
    if len(cells) != count:
        raise InputError(f"{label} has {len(cells):,} values, and the model takes {count:,}.")
    return cells
