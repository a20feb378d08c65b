"""The columns that weighed most in each row's answer, laid out as further columns of the output."""

from typing import Any

import numpy as np
import polars as pl

from demur.core.attribution.entries import Entry
from demur.core.data.cells import as_text
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.model import Model
from demur.core.tasks.decision import Decision

_ENTRIES_AT_ONCE = 20_000  # bounds memory, since each is a dict until its part is laid out


def weight_columns(model: Model, rows: Rows, decision: Decision, top: int) -> dict[str, Any]:
    """Return `column_1`, `value_1`, `effect_1` and so on to `top`, for rows and their decision.

    A model of free text also gets `words_1`. A row that has fewer weights has empty cells.
    """
    schema = model.schema
    top = min(top, len(schema.input_columns))
    rows_at_once = max(_ENTRIES_AT_ONCE // top, 1)
    parts = [_frame_of(schema, [], top)]  # gives the names even if there are no rows
    for start in range(0, len(rows), rows_at_once):
        positions = np.arange(start, min(start + rows_at_once, len(rows)))
        entries = model.explain_decision(rows[positions], decision, positions, top, n_jobs=-1)
        parts.append(_frame_of(schema, entries, top))
    return {
        column.name: column.to_numpy() if column.dtype.is_float() else column
        for column in pl.concat(parts)
    }


def _frame_of(schema: Schema, entries_by_row: list[list[Entry]], top: int) -> pl.DataFrame:
    """Return a frame with a line for each row, and some columns for each of `top` places."""
    columns = []
    for place in range(1, top + 1):
        entries = [row[place - 1] if place <= len(row) else {} for row in entries_by_row]
        columns += [
            pl.Series(f"column_{place}", [_name(schema, entry) for entry in entries], pl.String),
            pl.Series(f"value_{place}", [_value(entry) for entry in entries], pl.String),
            pl.Series(f"effect_{place}", [entry.get("effect") for entry in entries], pl.Float32),
        ]
        if schema.free_text:
            columns.append(pl.Series(f"words_{place}", list(map(_words, entries)), pl.String))
    return pl.DataFrame(columns)


def _name(schema: Schema, entry: Entry) -> str | None:
    """Return the name of an entry's column, or those of the ends of its stretch of a signal."""
    if "first" in entry:
        return f"{schema.names[entry['first']]} to {schema.names[entry['last']]}"
    return entry.get("column")


def _value(entry: Entry) -> str | None:
    """Return the row's own value in an entry's column as text, or None if it has none."""
    value = entry.get("value")
    return None if value is None else as_text(value)


def _words(entry: Entry) -> str | None:
    """Return the strongest words of an entry for free text, with spaces between them."""
    return " ".join(word["word"] for word in entry.get("words", ())) or None
