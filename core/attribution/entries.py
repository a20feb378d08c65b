"""Weights as users get them: the entries of `Model.explain`, and of a reply's `columns`."""

from typing import Any

from demur.core.attribution.weighing import Weight
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema

Entry = dict[str, Any]


def entries_of(schema: Schema, rows: Rows, weights: list[list[Weight]]) -> list[list[Entry]]:
    """Return the entries of each row, given the weights of each."""
    return [
        [_entry(schema, rows[row : row + 1], weight) for weight in row_weights]
        for row, row_weights in enumerate(weights)
    ]


def _entry(schema: Schema, row: Rows, weight: Weight) -> Entry:
    """Describe one column, or one stretch of a signal, that weighed in a single row's answer."""
    column = weight.first
    if schema.signal and column < schema.trace_width:
        return {"first": weight.first, "last": weight.last, "effect": weight.effect}
    entry = {
        "column": schema.names[column],
        "value": row.values(schema, column)[0],
        "typical": schema.value(column, schema.typical[column]),
        "effect": weight.effect,
    }
    if weight.words:
        entry["words"] = [{"word": word, "effect": effect} for word, effect in weight.words]
    return entry
