"""Read rows to judge a model on, from a table or waveforms, with any labels and groups."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from demur.app.batch.inputs import (
    FILE_COLUMN,
    Inputs,
    has_label,
    sheet_with,
    subfolder_labels,
    waveform_groups,
    waveform_rows,
)
from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Sheet
from demur.core.arrays import Array, Floats
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets.labelled_rows import groups_column
from demur.core.datasets.spellings import one_spelling
from demur.core.errors import OptionError
from demur.core.tasks import Target


class ColumnNames(NamedTuple):
    """The columns to read beside a model's inputs."""

    labels: str | None = None  # it must exist if it is named
    groups: str | None = None  # it must exist if it is named
    usual_groups: str | None = None  # the column that training went by, which may be absent
    slices: tuple[str, ...] = ()  # the columns to give figures by
    weights: str | None = None


class LabelledFile(NamedTuple):
    """A file's rows, encoded for a model, and a value for each row from the further columns."""

    rows: Rows
    labels: Array | None
    groups: pl.Series | None  # named after their column
    slices: dict[str, Array]
    weights: Floats | None = None


def read_evaluation_data(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    """Read every row, with its label and group if the file has those.

    If the groups are in a column that the user did not name, `inputs.notes` says which.
    """
    if inputs.are_waveforms():
        file = _from_waveforms(inputs, schema, target, wanted)
    else:
        file = _from_table(inputs, schema, target, wanted)
    groups = file.groups
    if groups is not None and not wanted.groups and groups.n_unique() < len(groups):
        inputs.notes.append(
            f"Rows that share {groups.name!r} count as one group. --group names another column."
        )
    return file


def read_labelled(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    """Read the rows that have a label. A column of labels must exist.

    A note counts the rows of weight 0. They stay, for evaluation to leave out and a card to count.
    """
    name = wanted.labels or target.column
    file = read_evaluation_data(inputs, schema, target, wanted._replace(labels=name))
    labels = file.labels
    assert labels is not None  # since they were asked for by name
    with errors_prefixed(inputs.path):
        labelled = has_label(labels, name, inputs.notes)
        # Checked before rows are dropped, so that a complaint counts them as the file does.
        target.encode(np.where(labelled, labels, labels[labelled][0]), len(labels))
    if file.weights is not None and (weightless := labelled & (file.weights == 0)).any():
        inputs.notes.append(f"Left out {weightless.sum():,} rows, whose weight is 0.")
    return LabelledFile(
        file.rows[labelled],
        labels[labelled],
        None if file.groups is None else file.groups.filter(labelled),
        {column: values[labelled] for column, values in file.slices.items()},
        None if file.weights is None else file.weights[labelled],
    )


def groups_in(
    sheet: Sheet, schema: Schema, usual: str | None, label_names: Iterable[str]
) -> pl.Series | None:
    """Return a sheet's groups when the user has named none, or None if it shows none.

    `usual` is the column that training went by, and `label_names` are those that cannot be the
    groups. A row with an empty cell forms a group of its own.
    """
    names = [usual, *sheet.source.names] if usual and sheet.has(usual) else sheet.source.names
    name = groups_column(usual, schema, names, label_names)
    if name is None:
        return None
    texts = sheet.text(name, missing_words=False).tolist()
    return pl.Series(name, [text or f"row {row}" for row, text in enumerate(texts)])


def _from_table(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    """Read a table, whose labels, groups and slices may be in a meta file."""
    label_name = wanted.labels or target.column
    sheet, meta = inputs.sheets(schema.names, label_name)
    if wanted.labels:
        (meta or sheet).find_target(label_name)
    table, labels = sheet.labelled(schema, target, wanted.labels if sheet.has(label_name) else None)
    if meta and meta.has(label_name):
        labels = meta.labels_for(label_name, target)

    groups: pl.Series | None
    if wanted.groups:
        group_values = sheet_with(wanted.groups, sheet, meta).groups(wanted.groups)
        groups = pl.Series(wanted.groups, group_values.tolist())
    else:
        holder = sheet_with(wanted.usual_groups or "", sheet, meta)
        groups = groups_in(holder, schema, wanted.usual_groups, (label_name, target.column))
    slices = {name: _slice_values(sheet_with(name, sheet, meta), name) for name in wanted.slices}
    weights = None
    if wanted.weights:
        weights = sheet_with(wanted.weights, sheet, meta).weights(wanted.weights)
    inputs.collect_notes(sheet, meta)
    with errors_prefixed(inputs.path):
        return LabelledFile(encode(schema, table), labels, groups, slices, weights)


def _slice_values(sheet: Sheet, name: str) -> Array:
    """Return a column in the type that its cells show, with any rare spellings mended."""
    values = sheet.values(name)
    return one_spelling(name, values, notes=[]) if values.dtype.kind == "O" else values


def _from_waveforms(
    inputs: Inputs, schema: Schema, target: Target, wanted: ColumnNames
) -> LabelledFile:
    """Read a stretch of each recording. Its label is in a meta file, or is its folder's name."""
    label_name = wanted.labels or target.column
    recordings, meta = inputs.recordings(label_name, schema)
    meta_rows = [recording.meta_row for recording in recordings]
    labels = None
    if meta and meta.has(label_name):
        labels = meta.labels_for(label_name, target)[meta_rows]
    elif wanted.labels or all(recording.subfolder for recording in recordings):
        labels = np.array(subfolder_labels(recordings), object)

    usual = wanted.usual_groups if meta and meta.has(wanted.usual_groups or "") else None
    group_values, grouped_by = waveform_groups(recordings, meta, wanted.groups or usual)
    groups: pl.Series | None = pl.Series(grouped_by, group_values.tolist())
    # Grouping by file cannot replace another grouping that the model was trained with.
    fell_back_on_files = grouped_by == FILE_COLUMN and not wanted.groups
    if fell_back_on_files and wanted.usual_groups not in (None, FILE_COLUMN):
        groups = None

    rows, _ = waveform_rows(recordings, meta, schema, inputs.channel)
    inputs.collect_notes(meta)
    slices = {}
    for name in wanted.slices:
        if meta is None:
            raise OptionError("For waveforms, --by names a column of a --meta file.")
        slices[name] = _slice_values(meta, name)[meta_rows]
    weights = None
    if wanted.weights:
        if meta is None:
            raise OptionError("For waveforms, --weight names a column of a --meta file.")
        weights = meta.weights(wanted.weights)[meta_rows]
    return LabelledFile(rows, labels, groups, slices, weights)
