"""Decide from the training table what each column holds."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data import cells as cell
from demur.core.data.encoding import READERS, encode, encode_traces
from demur.core.data.kinds import DURATION as _DURATION
from demur.core.data.kinds.free_text import is_free_text
from demur.core.data.rows import Rows
from demur.core.data.schema import DATE, DURATION, KINDS, MAX_COLUMNS, NUMBER, TEXT, Schema
from demur.core.data.table import Table, as_table, check_distinct, factorise
from demur.core.data.traces import Traces, flat_traces, named_channels, nested_traces, sample_names
from demur.core.errors import InputError, LimitError, OptionError

_FEW = 32  # up to this many categories are all kept; beyond, only those seen twice
_MAX_CATEGORIES = 20_000
_MOSTLY = 0.9


def infer_schema(
    table: Table, signal: bool = False, prose: Collection[str] | None = ()
) -> tuple[Schema, Rows]:
    """`prose` names the columns of free text. With None they are told by their cells."""
    width = len(table.columns)
    if not width or not table.rows:
        raise InputError(
            f"Found {table.rows} sample(s) and {width} feature(s) (shape=({table.rows}, {width})) "
            "while a minimum of 1 is required."
        )
    if width > MAX_COLUMNS:
        raise LimitError(f"The table has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = table.names or [f"x{j}" for j in range(width)]
    prose = () if signal else _prose_columns(table, names, prose)
    kinds, categories = np.full(width, NUMBER, np.int32), {}
    for j, values in enumerate(() if signal else table.columns):
        free = names[j] in prose
        kinds[j], found = (
            (TEXT, ()) if free else read_column(names[j], values, j in table.categorical)
        )
        if kinds[j] == TEXT:
            categories[names[j]] = found
    named = table.names is not None
    schema = Schema(
        tuple(names), kinds, categories, np.zeros(width), named, signal, free_text=prose
    )
    rows = encode(schema, table)
    return replace(schema, typical=_typical(rows.cells, kinds)), rows


def infer_signal_schema(X: Any, channels: Sequence[str] = ()) -> tuple[Schema, Rows]:
    traces = X if isinstance(X, Traces) else nested_traces(X, wanted=channels)
    traces = traces or flat_traces(as_table(X), channels)
    if traces is None:
        return infer_schema(as_table(X), signal=True)
    channels, extras = named_channels(traces, channels), traces.extras
    names = traces.names or sample_names(channels, traces.values.shape[2])
    names += tuple(extras.names or ())
    check_distinct(list(names))
    if len(names) > MAX_COLUMNS:
        raise LimitError(f"A row has {len(names):,} values, and the limit is {MAX_COLUMNS:,}.")
    kinds, categories = np.full(len(names), NUMBER, np.int32), dict[str, tuple[str, ...]]()
    if extras.names:
        beside = infer_schema(extras)[0]
        kinds[-len(beside.names) :], categories = beside.kinds, beside.categories
    named = bool(channels[1:] or extras.names or traces.names)
    schema = Schema(names, kinds, categories, np.zeros(len(names)), named, signal=True)
    schema = replace(schema, channels=channels, extras=len(extras.columns))
    rows = encode_traces(schema, traces)
    return replace(schema, typical=_typical(rows.cells, kinds)), rows


def _prose_columns(
    table: Table, names: list[str], given: Collection[str] | None
) -> tuple[str, ...]:
    if given is None:
        return tuple(
            names[j]
            for j, values in enumerate(table.columns)
            if values.dtype.kind in "OUT" and j not in table.categorical
            if is_free_text(names[j], values.tolist())
        )
    if absent := [name for name in given if name not in names]:
        raise OptionError(f"prose names {absent[0]!r}, which is not a column of the rows.")
    return tuple(name for name in names if name in given)


def read_column(name: str, values: Array, declared: bool = False) -> tuple[int, tuple[str, ...]]:
    """The column's kind, and its categories, commonest first."""
    if not declared and values.dtype.kind in "fiubMm":
        return {"M": DATE, "m": DURATION}.get(values.dtype.kind, NUMBER), ()
    distinct, places = factorise(values.tolist(), name)
    counts = np.bincount(places)
    present = [i for i, item in enumerate(distinct) if not cell.is_missing(item)]
    if not declared and not any(cell.is_padded(distinct[i]) for i in present):
        misfits = {}
        for kind, read in READERS.items():
            misfits[kind] = [i for i in present if read(distinct[i]) is None]
            if not misfits[kind]:
                return kind, ()
        _DURATION.refuse_unclear(name, [distinct[i] for i in present])
        for kind, unparseable in misfits.items():
            if are_slips(counts[np.setdiff1d(present, unparseable)], counts[unparseable]):
                raise InputError(
                    f"Row {np.argmax(places == unparseable[0]) + 1}, column {name!r}: "
                    f"{cell.quoted(distinct[unparseable[0]])} stands among "
                    f"{KINDS[kind].replace(' of day', '')}s. Correct it or leave it empty, "
                    "or declare the column as categories."
                )
    return TEXT, _categories([distinct[i] for i in present], counts[present])


def are_slips(values: Array, words: Array) -> bool:
    """Whether words among numbers or dates are slips, given how often each distinct one occurs.

    A few common words among a few numbers are ordinary categories, like 1, 2 and "more".
    """
    share = words.sum() / (words.sum() + values.sum())
    varied = len(values) > 4 * len(words) + 4
    lone = share <= 0.01 or (words.sum() == 1 and share <= 1 - _MOSTLY)
    return bool(lone or (varied and (share <= 1 - _MOSTLY or len(values) > _FEW * len(words))))


def _categories(items: list[Any], counts: Array) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    for item, count in zip(items, counts, strict=True):
        seen[cell.as_text(item).strip()] += int(count)
    ranked = sorted(seen, key=lambda text: (-seen[text], text))
    if len(ranked) > _FEW:
        ranked = [text for text in ranked[:_MAX_CATEGORIES] if seen[text] > 1]
    return tuple(ranked)


def _typical(cells: Floats, kinds: Array) -> Floats:
    """Medians. The mode of a text column is its first category."""
    ordered = np.sort(cells[:: max(1, len(cells) // 10_000)], axis=0)
    present = (~np.isnan(ordered)).sum(axis=0)
    medians = ordered[np.maximum(present - 1, 0) // 2, np.arange(len(kinds))]
    return np.where(kinds == TEXT, 0.0, np.nan_to_num(medians))
