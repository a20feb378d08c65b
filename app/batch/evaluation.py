"""Labelled rows from a file or a folder, as a model reads them."""

import numpy as np

from demur.app.batch.inputs import Inputs, labelled, subfolder_labels
from demur.app.tables.reading import naming
from demur.app.waveforms.folder import windows
from demur.core.arrays import Array
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.data.target import Target


def read_labelled(
    inputs: Inputs, schema: Schema, target: Target, column: str | None
) -> tuple[Rows, Array]:
    read = _from_waveforms if inputs.are_waveforms() else _from_table
    name = column or target.column
    table, labels = read(inputs, schema, target, name)
    with naming(inputs.path):
        rows, known = encode(schema, table), labelled(labels, name, inputs.notes)
        # Checked before rows are dropped, so that a complaint counts them as the file does.
        target.encode(np.where(known, labels, labels[known][0]), len(labels))
    return rows[known], labels[known]


def _from_table(inputs: Inputs, schema: Schema, target: Target, name: str) -> tuple[Table, Array]:
    sheet, meta = inputs.sheets(schema.names, name)
    (meta or sheet).find_target(name)
    table, labels = sheet.labelled(schema, target, name if sheet.has(name) else None)
    labels = meta.labels_for(name, target) if meta else labels
    assert labels is not None  # or `find_target` would have refused
    inputs.hear(sheet, meta)
    return table, labels


def _from_waveforms(
    inputs: Inputs, schema: Schema, target: Target, name: str
) -> tuple[Table, Array]:
    found, meta = inputs.recordings(name)
    if meta and meta.has(name):
        labels = meta.labels_for(name, target)[[one.meta_row for one in found]]
    else:
        labels = np.array(subfolder_labels(found), object)
    samples = np.array([row for row, _ in windows(found, schema, inputs.channel)])
    inputs.hear(meta)
    return Table(None, samples.T, len(found)), labels
