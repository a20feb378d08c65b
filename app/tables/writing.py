"""CSV whose text cannot run as a spreadsheet formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from demur.core.data.cells import as_text

_FORMULA = r"^(\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r\n])"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
# Where lists are separated by semicolons, a spreadsheet starts a new cell at one.
_INNER = r"([;\t\r\n][\s\x22]*)([=+\-@])"


def safe_csv(columns: Mapping[str, Any], header: bool = True) -> bytes:
    """From lists, arrays or series. Text that starts like a formula gets an apostrophe first."""
    frame = pl.DataFrame({str(j): _column(values) for j, values in enumerate(columns.values())})
    body = frame.write_csv(include_header=False)
    if not header:
        return body.encode()
    names = _defused(pl.Series(list(columns), dtype=pl.String))
    return (names.to_frame().transpose().write_csv(include_header=False) + body).encode()


def _column(values: Any) -> pl.Series:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return pl.Series(values, nan_to_null=True)
    if not isinstance(values, pl.Series):
        texts = [v if v is None or type(v) is str else as_text(v) for v in values]
        values = pl.Series(texts, dtype=pl.String)
    return _defused(values)


def _defused(texts: pl.Series) -> pl.Series:
    cell = pl.first()
    runs = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
    safe = pl.when(runs).then("'" + cell).otherwise(cell).str.replace_all(_INNER, "${1}'${2}")
    return texts.to_frame().select(safe).to_series()
