"""Make a schema from the training rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.detection import ArrayColumn, detect_kind, kind_of_dtype
from demur.core.data.encoding import encode, encode_traces
from demur.core.data.flags import hold_only_flags
from demur.core.data.kinds import CATEGORY, FREE_TEXT, NUMBER, ColumnKind
from demur.core.data.kinds.category import list_categories
from demur.core.data.kinds.free_text import is_free_text
from demur.core.data.rare_categories import hashes_of
from demur.core.data.rows import Rows
from demur.core.data.schema import MAX_COLUMNS, Schema
from demur.core.data.table import Table, as_table, check_distinct
from demur.core.data.traces import Traces, flat_traces, named_channels, nested_traces, sample_names
from demur.core.data.words import list_words
from demur.core.errors import InputError, LimitError, OptionError

_ROWS_FOR_MEDIANS = 10_000  # a sample of this size is quick to sort, and gives a typical value


class ColumnReading(NamedTuple):
    """What a column's values show it to be."""

    kind: ColumnKind
    categories: tuple[str, ...] = ()  # of text, commonest first
    words: tuple[str, ...] = ()  # that stand among a quantity's values, commonest first


def infer_schema(
    table: Table, signal: bool = False, prose: Collection[str] | None = ()
) -> tuple[Schema, Rows]:
    """Return the schema that a table's values imply, and the table encoded under it.

    With `signal`, every column is a sample of one trace. `prose` names the columns of free text.
    If it is None, they are recognised by their values.
    """
    _check_size(table)
    width = len(table.columns)
    names = table.names or [f"x{j}" for j in range(width)]
    free_text = () if signal else _free_text_names(table, names, prose)
    codes = np.full(width, NUMBER.code, np.int32)
    categories: dict[str, tuple[str, ...]] = {}
    words: dict[str, tuple[str, ...]] = {}
    if not signal:
        for j, (name, values) in enumerate(zip(names, table.columns, strict=True)):
            if name in free_text:
                codes[j] = FREE_TEXT.code
                categories[name] = ()
                continue
            reading = read_column(name, values, declared=j in table.categorical)
            codes[j] = reading.kind.code
            if reading.kind.is_text:
                categories[name] = reading.categories
            if reading.words:
                words[name] = reading.words
    schema = Schema(
        names=tuple(names),
        kinds=codes,
        categories=categories,
        typical=np.zeros(width),
        named=table.names is not None,
        signal=signal,
        free_text=free_text,
        words=words,
    )
    rows = encode(schema, table)
    return _with_rare_categories(with_usual_cells(schema, rows.cells), rows), rows


def infer_signal_schema(X: Any, channels: Sequence[str] = ()) -> tuple[Schema, Rows]:
    """Return the schema of signals in any of the forms that `traces` reads, and their rows.

    `channels` chooses among channels that have names, or names those that have none.
    """
    traces = X if isinstance(X, Traces) else nested_traces(X, wanted=channels)
    traces = traces or flat_traces(as_table(X), channels)
    if traces is None:
        return infer_schema(as_table(X), signal=True)
    channels = named_channels(traces, channels)
    extra_names = tuple(traces.extras.names or ())
    names = (traces.names or sample_names(channels, traces.values.shape[2])) + extra_names
    check_distinct(list(names))
    if len(names) > MAX_COLUMNS:
        raise LimitError(f"A row has {len(names):,} values, and the limit is {MAX_COLUMNS:,}.")
    codes = np.full(len(names), NUMBER.code, np.int32)
    categories: dict[str, tuple[str, ...]] = {}
    words: dict[str, tuple[str, ...]] = {}
    if extra_names:
        extras_schema, _ = infer_schema(traces.extras)
        codes[-len(extra_names) :] = extras_schema.kinds
        categories = extras_schema.categories
        words = extras_schema.words
    schema = Schema(
        names=names,
        kinds=codes,
        categories=categories,
        typical=np.zeros(len(names)),
        named=bool(len(channels) > 1 or extra_names or traces.names),
        signal=True,
        channels=channels,
        extras=len(traces.extras.columns),
        words=words,
    )
    rows = encode_traces(schema, traces)
    return _with_rare_categories(with_usual_cells(schema, rows.cells), rows), rows


def read_column(name: str, values: Array, declared: bool = False) -> ColumnReading:
    """Return the kind of a column that is not free text, with its categories or its words.

    `declared` says that the column's owner marked it as categories, whatever it holds.
    """
    if not declared and (typed_kind := kind_of_dtype(values)):
        return ColumnReading(typed_kind)
    column = ArrayColumn(name, values)
    if not declared:
        kind, word_rows = detect_kind(column)
        if word_rows is not None:
            return ColumnReading(kind, words=list_words(*column.count_values(word_rows)))
        if kind is not CATEGORY:
            return ColumnReading(kind)
    distinct, counts = column.count_values(column.present_rows())
    return ColumnReading(CATEGORY, list_categories(distinct, counts))


def _check_size(table: Table) -> None:
    """Refuse a table that is empty, in scikit-learn's words, or that has too many columns."""
    width = len(table.columns)
    if not width or not table.rows:
        raise InputError(
            f"Found {table.rows} sample(s) and {width} feature(s) (shape=({table.rows}, {width})) "
            "while a minimum of 1 is required."
        )
    if width > MAX_COLUMNS:
        raise LimitError(f"The table has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _free_text_names(
    table: Table, names: list[str], prose: Collection[str] | None
) -> tuple[str, ...]:
    """Return the columns that `prose` names, in table order, or those that look like free text."""
    if prose is None:
        return tuple(
            names[j]
            for j, values in enumerate(table.columns)
            if values.dtype.kind in "OUT" and j not in table.categorical  # objects or strings
            if is_free_text(names[j], values.tolist())
        )
    if absent := [name for name in prose if name not in names]:
        raise OptionError(f"prose names {absent[0]!r}, which is not a column of the rows.")
    return tuple(name for name in names if name in prose)


def with_usual_cells(schema: Schema, cells: Floats) -> Schema:
    """Return the schema with each column's median or commonest category, and with its flags."""
    sample = cells[:: max(1, len(cells) // _ROWS_FOR_MEDIANS)]
    ordered = np.sort(sample, axis=0)  # NaN sorts last
    present = (~np.isnan(ordered)).sum(axis=0)
    medians = ordered[np.maximum(present - 1, 0) // 2, np.arange(len(schema.names))]
    first = schema.trace_width if schema.signal else 0  # a sample is never a flag
    maybe_flags = [j for j in schema.columns_of(NUMBER) if j >= first and medians[j] in (0, 1)]
    flags = compress(maybe_flags, hold_only_flags(cells[:, maybe_flags]))
    return replace(
        schema,
        typical=np.where(schema.is_text, 0.0, np.nan_to_num(medians)),
        flags=tuple(schema.names[j] for j in flags),
    )


def _with_rare_categories(schema: Schema, rows: Rows) -> Schema:
    """Return the schema with the hashes of the rows' categories that it does not list."""
    rare_categories = {}
    for j in schema.columns_of(CATEGORY):
        is_unlisted = rows.cells[:, j] < 0
        if rows.unseen is not None and is_unlisted.any():
            rare_categories[schema.names[j]] = hashes_of(rows.unseen[is_unlisted, j])
    return replace(schema, rare_categories=rare_categories)
