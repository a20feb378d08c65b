"""Numbers, dates and pasted rows from the console's forms, read as a file's cells are."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.app.tables import dates
from demur.app.tables.read_options import ReadOptions
from demur.core.arrays import Flags, Floats
from demur.core.data.cells import as_number, is_missing, quoted
from demur.core.data.kinds import DATE, NUMBER, ColumnKind, QuantityKind
from demur.core.errors import InputError

_LARGEST_NUMBER = 1e100  # the model refuses any beyond this
_QUOTED_TEXT = re.compile('"[^"]*"')


def read_cell(text: str, kind: ColumnKind, column: str) -> Any:
    """Return what was typed for a column of this kind, as the API would take it in JSON."""
    label = f"“{column}”"
    if not isinstance(kind, QuantityKind) or is_missing(text):
        return text or None
    if kind is NUMBER:
        return read_numbers([text], label)[0]
    if kind is DATE:
        return _read_date(text.strip(), label)
    if kind.read(text) is None:
        raise InputError(f"{label} must be {kind.expected}, not {quoted(text)}.")
    return text


def read_numbers(texts: Sequence[str], label: str) -> list[float | None]:
    """Return the texts as numbers, with None for a missing value. `label` names them in errors.

    They share one decimal mark, as the cells of a file's column do.
    """
    values: Floats = np.array([as_number(text) for text in texts], np.float64)
    unparseable = ambiguous = np.zeros(len(texts), np.bool_)
    if np.isnan(values).any():
        values, unparseable, ambiguous = _read_formatted_numbers(texts)
    refused = unparseable | ambiguous | (np.abs(values) >= _LARGEST_NUMBER)
    if refused.any():
        k = int(refused.argmax())
        text = texts[k].strip()
        subject = f"{label}, value {k + 1:,}," if len(texts) > 1 else label
        if not ambiguous[k]:
            raise InputError(f"{subject} must be a number, not {quoted(text)}.")
        raise _ambiguity_error(subject, text, [re.sub("[.,]", "", text), text.replace(",", ".")])
    return [None if np.isnan(value) else value for value in values.tolist()]


def _read_formatted_numbers(texts: Sequence[str]) -> tuple[Floats, Flags, Flags]:
    """Read the texts as a file's column. Return the fields of `Numbers`, each as [texts]."""
    # Imported here, so that a worker which gets only plain numbers never loads polars.
    from demur.app.tables.grid import Block
    from demur.app.tables.numbers import NumberReader

    block = Block.of_rows([[text.strip()] for text in texts], 1)
    numbers = NumberReader(ReadOptions(), decimal_point=True).read(block, [0])
    return numbers.values[0], numbers.unparseable[0], numbers.ambiguous[0]


def _read_date(text: str, label: str) -> str:
    """Return a typed date in ISO 8601, or refuse it if it is none or is ambiguous."""
    shown_order = dates.shown_order([text])
    readings = []
    for order in [shown_order] if shown_order else dates.ORDERS:
        days = dates.days_of(text, order)
        if days is not None and DATE.write(days) not in readings:
            readings.append(DATE.write(days))
    if not readings:
        raise InputError(f"{label} must be a date such as 2024-01-31, not {quoted(text)}.")
    if len(readings) > 1:
        raise _ambiguity_error(label, text, readings)
    return readings[0]


def _ambiguity_error(subject: str, text: str, readings: list[str]) -> InputError:
    """Return the error that asks which of several readings of a text was meant."""
    return InputError(
        f"{subject} is {quoted(text)}. Is that {' or '.join(readings)}? Type the one that you mean."
    )


def split_cells(text: str, count: int, label: str, numbers: bool) -> list[str]:
    """Split pasted text into exactly `count` cells. `label` names the text in errors.

    It may be a spreadsheet's row or column, or a line of CSV. If the cells are all `numbers`, it
    may also be a printed array.
    """
    text = text.strip(" \r\n")
    if numbers:
        text = text.removeprefix("[").removesuffix("]").strip(" \r\n").removesuffix(",")
    lines = text.splitlines()
    delimiter = _find_delimiter(text)
    if delimiter == "," and numbers and _are_parted_by_spaces(text):
        cells = text.split()
    elif delimiter == "," and len(lines) == count:
        cells = [line.rstrip().removesuffix(",") for line in lines]
    else:
        cells = _split_delimited(lines, delimiter, label)
    if len(cells) != count:
        raise InputError(f"{label} has {len(cells):,} values, and the model takes {count:,}.")
    return cells


def _find_delimiter(text: str) -> str:
    """Return a tab or a semicolon if the text has one outside of quotes, or else a comma."""
    unquoted = _QUOTED_TEXT.sub("", text)
    for delimiter in "\t;":
        if delimiter in unquoted:
            return delimiter
    return ","


def _are_parted_by_spaces(text: str) -> bool:
    """Return whether only spaces or line ends part the numbers, so that 1,5 is one number."""
    words = text.split()
    return len(words) > 1 and all(
        word.count(",") <= 1 and word.strip(",") == word for word in words
    )


def _split_delimited(lines: list[str], delimiter: str, label: str) -> list[str]:
    """Return the cells of all the lines as one list, reading each line as CSV."""
    # A delimiter before a line break only continues the list, and opens no empty cell.
    lines = [line.rstrip().removesuffix(delimiter) for line in lines[:-1]] + lines[-1:]
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        raise InputError(f"{label} has a value that is too long.") from None
    return [cell for row in rows for cell in row]
