"""Build a request's `rows`, `labels` and `groups` from a file or from data in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from demur.app.client.payloads import as_list, as_rows, is_path
from demur.app.schemas.base import Json
from demur.app.tables.read_options import TABLE_OPTIONS, WAVEFORM_OPTIONS
from demur.core.data.kinds import IDENTIFIER, kind_named
from demur.core.data.schema import Schema
from demur.core.data.validation import check_options
from demur.core.errors import InputError, OptionError
from demur.core.tasks.target import Target, name_of

_OPTIONS_IN_MEMORY = ("target", "groups")
# `notes` is a list, to which remarks on how the file was read are added.
OPTIONS = (*_OPTIONS_IN_MEMORY, *TABLE_OPTIONS, *WAVEFORM_OPTIONS, "meta", "notes")


def request_rows(described: Json, rows: Any, labels: Any, options: Json, certifying: bool) -> Json:
    """Return the fields `rows`, `labels` and `groups` of a request about the `described` model.

    `rows` is a file's path, or rows in memory. When `certifying`, a file must have labels.
    """
    target = Target.of(described["target"], tuple(described["classes"]))
    schema = _schema_of(described["schema"])
    if not is_path(rows):
        check_options(options, _OPTIONS_IN_MEMORY)
        records = as_rows(rows)
        if labels is None:
            labels = options.get("target")
        if isinstance(labels, str | None):
            labels = _labels_among(records, labels, target, schema)
        return _request_fields(records, labels, options.get("groups"))

    check_options(options, OPTIONS)
    if labels is not None or not isinstance(options.get("groups", ""), str):
        raise OptionError("With a file of rows, `target` and `groups` name its columns.")
    if certifying:
        options = {"target": target.column} | options
    return _from_file(Path(rows), options, target, schema, described["grouped_by"])


def _labels_among(
    records: list[Any], column: str | None, target: Target, schema: Schema
) -> list[Any] | None:
    """Return the labels that the records themselves hold, or None if they hold none.

    They are in `column`, which must then exist, or else under their name in training.
    """

    def is_in_every_record(name: str) -> bool:
        return all(isinstance(record, dict) and name in record for record in records)

    if column:
        if not is_in_every_record(column):
            raise InputError(f"The rows have no column {column!r}.")
        return [record[column] for record in records]
    if target.column in schema.names or not is_in_every_record(target.column):
        return None
    labels = [record[target.column] for record in records]
    return labels if any(label is not None for label in labels) else None


def _from_file(
    path: Path, options: Json, target: Target, schema: Schema, usual_groups: str | None
) -> Json:
    """Read a local table or waveforms, and return a request's `rows`, `labels` and `groups`.

    The rows become records of the columns in `schema`. `options` say how to read the file, and
    their "target" and "groups" name its columns of labels and groups. `usual_groups` is the column
    that grouped the training rows, which serves if no other is named and the file has it. Labels
    are checked against `target`, and are None if the file has none. Remarks on the reading are
    added to the list `options["notes"]`, if there is one.
    """
    # Imported here, since a client that reads no file should not wait for the readers to load.
    from demur.app.batch.evaluation_data import ColumnNames, read_evaluation_data
    from demur.app.batch.inputs import Inputs
    from demur.app.tables.reading import errors_prefixed

    inputs = Inputs.of(path, options)
    wanted = ColumnNames(
        labels=options.get("target"), groups=options.get("groups"), usual_groups=usual_groups
    )
    file = read_evaluation_data(inputs, schema, target, wanted)
    if "notes" in options:
        options["notes"].extend(inputs.notes)
    labels = None
    if file.labels is not None:
        with errors_prefixed(path):
            labels = target.decode(target.encode(file.labels, len(file.rows)))
    return _request_fields(file.rows.records(schema), labels, file.groups)


def _request_fields(records: list[Any], labels: Any, groups: Any) -> Json:
    """Return the request's fields. `groups` is None, a column's name, or a value for each record.

    Values that carry a name, as a series does, travel in the records under that name, so that the
    service can tell whether they are the groups that training went by.
    """
    if not isinstance(groups, str | None):
        name = name_of(groups)
        groups = as_list(groups) or []
        are_objects = all(isinstance(record, dict) for record in records)
        if name and are_objects and len(groups) == len(records):
            pairs = zip(records, groups, strict=True)
            records = [{name: group} | record for record, group in pairs]
            groups = name
    return {"rows": records, "labels": as_list(labels), "groups": groups}


def _schema_of(described: Json) -> Schema:
    """Rebuild a schema from the API's description, as far as reading rows needs it."""
    columns = list(described["columns"])
    identifiers = described.get("identifiers", ())
    for identifier in identifiers:
        columns.insert(
            identifier["position"], {"name": identifier["name"], "type": IDENTIFIER.name}
        )
    extras = described.get("extras", 0)
    if described["signal"]:
        extras += len(identifiers)
    names = tuple(column["name"] for column in columns)
    return Schema(
        names=names,
        kinds=np.array([kind_named(column["type"]).code for column in columns], np.int32),
        categories={
            column["name"]: tuple(column["categories"])
            for column in columns
            if "categories" in column
        },
        typical=np.zeros(len(names)),
        named=names != tuple(f"x{j}" for j in range(len(names))),
        signal=described["signal"],
        sample_rate=described["sample_rate"],
        channels=tuple(described.get("channels", ())),
        extras=extras,
        words={column["name"]: tuple(column["words"]) for column in columns if "words" in column},
    )
