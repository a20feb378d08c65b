"""Labelled rows from a file or a folder, as a model reads them."""

import numpy as np

from demur.app.batch.inputs import Inputs, labelled, subfolder_labels
from demur.app.tables.reading import naming
from demur.app.waveforms.folder import windows
from demur.core.arrays import Array
from demur.core.data.rows import Rows, encode
from demur.core.model import Model


def read_labelled(model: Model, inputs: Inputs, target: str | None) -> tuple[Rows, Array]:
    read = _from_waveforms if inputs.are_waveforms() else _from_table
    name = target or model.target.name or "label"
    rows, labels = read(model, inputs, name)
    with naming(inputs.path):
        known = labelled(labels, name, inputs.notes)
        # Checked before rows are dropped, so that a complaint counts them as the file does.
        model.target.encode(np.where(known, labels, labels[known][0]), len(labels))
    return rows[known], labels[known]


def _from_table(model: Model, inputs: Inputs, name: str) -> tuple[Rows, Array]:
    sheet, meta = inputs.sheets(model.schema.names, name)
    holder = meta or sheet
    holder.find_target(name)
    source, block = sheet.source, sheet.block
    with naming(inputs.path):
        label_at = source.find(name) if sheet.has(name) else None
        rows = source.rows_of(block, model.schema, label_at)
    inputs.hear(sheet, meta)
    return rows, holder.labels_for(name, model.target)


def _from_waveforms(model: Model, inputs: Inputs, name: str) -> tuple[Rows, Array]:
    found, meta = inputs.recordings(name)
    if meta and meta.has(name):
        labels = meta.labels_for(name, model.target)[[one.meta_row for one in found]]
    else:
        labels = np.array(subfolder_labels(found), object)
    samples = np.array([row for row, _ in windows(found, model.schema, inputs.channel)])
    inputs.hear(meta)
    return encode(model.schema, samples), labels
