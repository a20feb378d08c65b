"""Write CSV whose text cannot run as a formula when a spreadsheet opens it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from demur.core.data.cells import as_text

# A formula starts with =, +, - or @, also in their full-width forms, or hides behind a tab or a
# line break.
_FORMULA_START = r"^(\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
# Where lists are separated by semicolons, a spreadsheet starts a new cell in the middle of ours.
_INNER_FORMULA_START = r"([;\t\r\n][\s\x22]*)([=+\-@])"


def safe_csv(columns: Mapping[str, Any], header: bool = True) -> bytes:
    """Return named columns as CSV in UTF-8, with an apostrophe before any text like a formula.

    A column is a list, a NumPy array or a polars series of text. None and NaN in an array of
    numbers become empty cells. The names are written only if `header` is true.
    """
    # The frame's columns are numbered, since the names are defused and written apart from it.
    frame = pl.DataFrame({str(j): _safe_column(cells) for j, cells in enumerate(columns.values())})
    body = frame.write_csv(include_header=False)
    if not header:
        return body.encode()
    names = _defused(pl.Series(list(columns), dtype=pl.String))
    header_line = names.to_frame().transpose().write_csv(include_header=False)
    return (header_line + body).encode()


def _safe_column(cells: Any) -> pl.Series:
    """Return an array of numbers or booleans as such a series, and other cells as defused text."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub":
        return pl.Series(cells, nan_to_null=True)
    if isinstance(cells, pl.Series):
        return _defused(cells)
    texts = [cell if cell is None or type(cell) is str else as_text(cell) for cell in cells]
    return _defused(pl.Series(texts, dtype=pl.String))


def _defused(texts: pl.Series) -> pl.Series:
    """Return texts with an apostrophe wherever a formula could start. Signed numbers get none."""
    cell = pl.first()
    is_formula = cell.str.contains(_FORMULA_START) & ~cell.str.contains(_PLAIN_NUMBER)
    safe_start = pl.when(is_formula).then("'" + cell).otherwise(cell)
    safe_cell = safe_start.str.replace_all(_INNER_FORMULA_START, "${1}'${2}")
    return texts.to_frame().select(safe_cell).to_series()
