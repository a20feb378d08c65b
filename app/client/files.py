"""A user's file as the rows of a request. The model's description says how to read it."""

import os

import numpy as np

from demur.app.client.payloads import TableFile, as_list
from demur.app.client.transport import Json
from demur.app.tables.options import ReadOptions
from demur.app.tables.reading import naming
from demur.app.tables.sheet import Sheet
from demur.core.data.encoding import encode
from demur.core.data.schema import KINDS, Schema
from demur.core.data.target import Target


def read_for(
    described: Json, file: str | os.PathLike[str], column: str | None, group: str | None
) -> Json:
    """The fields `rows`, `labels` (from `column`, or as in training) and `groups`."""
    schema, target = _schema(described), Target(described["target"], tuple(described["classes"]))
    options = ReadOptions.of(file.options if isinstance(file, TableFile) else {})
    sheet = Sheet.read(os.fspath(file), options, schema.names)
    table, labels = sheet.labelled(schema, target, column)
    with naming(sheet.path):
        fields: Json = {"rows": encode(schema, table).records(schema)}
        if labels is not None:
            y = target.encode(labels, table.rows)
            fields["labels"] = as_list(y if target.regression else target.labels[y])
    if group is not None:
        fields["groups"] = sheet.groups(group).tolist()
    return fields


def _schema(described: Json) -> Schema:
    columns = described["schema"]["columns"]
    names = tuple(column["name"] for column in columns)
    return Schema(
        names,
        np.array([KINDS.index(column["type"]) for column in columns], np.int32),
        {c["name"]: tuple(c["categories"]) for c in columns if "categories" in c},
        np.zeros(len(names)),
        named=names != tuple(f"x{j}" for j in range(len(names))),
    )
