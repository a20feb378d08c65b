"""Rows to judge a model on, from a file or a folder, with whatever labels and groups they have."""

from typing import NamedTuple

import numpy as np
import polars as pl

from demur.app.batch.inputs import (
    Inputs,
    labelled,
    subfolder_labels,
    waveform_groups,
    waveform_rows,
)
from demur.app.tables.labels import one_spelling
from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Sheet
from demur.core.arrays import Array
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets.dependence import groups_column
from demur.core.errors import OptionError
from demur.core.tasks import Target


class ColumnNames(NamedTuple):
    """`labels` and `groups` must exist if given. `usual_groups`, from training, may be absent."""

    labels: str | None = None
    groups: str | None = None
    usual_groups: str | None = None
    slices: tuple[str, ...] = ()


class LabelledFile(NamedTuple):
    rows: Rows
    labels: Array | None
    groups: pl.Series | None  # named after their column
    slices: dict[str, Array]


def read_evaluation_data(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> tuple[Rows, Array | None, pl.Series | None]:
    """Every row, with any labels and groups."""
    return _read(inputs, schema, target, wanted)[:3]


def _read(inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames) -> LabelledFile:
    read = _from_waveforms if inputs.are_waveforms() else _from_table
    return read(inputs, schema, target, wanted)


def read_labelled(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    """The rows that have a label."""
    name = wanted.labels or target.column
    rows, labels, groups, slices = _read(inputs, schema, target, wanted._replace(labels=name))
    assert labels is not None  # since they were asked for by name
    with errors_prefixed(inputs.path):
        known = labelled(labels, name, inputs.notes)
        # Checked before rows are dropped, so that a complaint counts them as the file does.
        target.encode(np.where(known, labels, labels[known][0]), len(labels))
    groups = None if groups is None else groups.filter(known)
    slices = {column: values[known] for column, values in slices.items()}
    return LabelledFile(rows[known], labels[known], groups, slices)


def groups_in(sheet: Sheet, schema: Schema, usual: str | None) -> pl.Series | None:
    """Groups that the user did not name. A row with an empty cell forms its own group."""
    name = usual if usual and sheet.has(usual) else groups_column(None, schema, sheet.source.names)
    if name is None:
        return None
    texts = sheet.text(name, missing_words=False).tolist()
    return pl.Series(name, [text or f"row {row}" for row, text in enumerate(texts)])


def _from_table(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    name = wanted.labels or target.column
    sheet, meta = inputs.sheets(schema.names, name)
    if wanted.labels:
        (meta or sheet).find_target(name)
    table, labels = sheet.labelled(schema, target, wanted.labels if sheet.has(name) else None)
    if meta and meta.has(name):
        labels = meta.labels_for(name, target)
    group = wanted.groups or wanted.usual_groups or ""
    holder = meta if meta and meta.has(group) else sheet
    groups = groups_in(holder, schema, wanted.usual_groups)
    if wanted.groups:
        groups = pl.Series(group, holder.groups(group).tolist())
    slices = {by: _cells(meta if meta and meta.has(by) else sheet, by) for by in wanted.slices}
    inputs.collect_notes(sheet, meta)
    with errors_prefixed(inputs.path):
        return LabelledFile(encode(schema, table), labels, groups, slices)


def _cells(sheet: Sheet, name: str) -> Array:
    with errors_prefixed(sheet.path):
        (values,) = sheet.source.reader.by_content(sheet.block, [sheet.source.find(name)], ())
    return one_spelling(name, values, []) if values.dtype.kind == "O" else values


def _from_waveforms(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    name, labels = wanted.labels or target.column, None
    found, meta = inputs.recordings(name, schema)
    if meta and meta.has(name):
        labels = meta.labels_for(name, target)[[one.meta_row for one in found]]
    elif wanted.labels or all(one.subfolder for one in found):
        labels = np.array(subfolder_labels(found), object)
    usual = wanted.usual_groups if meta and meta.has(wanted.usual_groups or "") else None
    groups, by = waveform_groups(found, meta, wanted.groups or usual)
    encoded, _ = waveform_rows(found, meta, schema, inputs.channel)
    inputs.collect_notes(meta)
    # Grouping by file cannot replace another grouping that the model was trained with.
    known = by != "file" or wanted.groups or wanted.usual_groups in (None, "file")
    if wanted.slices and not meta:
        raise OptionError("For waveforms, --by names a column of a --meta file.")
    rows = [one.meta_row for one in found]
    slices = {name: _cells(meta, name)[rows] for name in wanted.slices if meta}
    named = pl.Series(by, groups.tolist()) if known else None
    return LabelledFile(encoded, labels, named, slices)
