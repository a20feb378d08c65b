"""Build a request's `rows`, `labels` and `groups` from a file or from data in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from demur.app.client.payloads import as_list, as_rows, is_path
from demur.app.client.transport import Json
from demur.app.tables.read_options import TABLE_OPTIONS, WAVEFORM_OPTIONS
from demur.core.data.schema import KINDS, Schema
from demur.core.data.validation import check_options
from demur.core.errors import InputError, OptionError
from demur.core.tasks.target import Target, name_of

_IN_MEMORY = ("target", "groups")
OPTIONS = (*_IN_MEMORY, *TABLE_OPTIONS, *WAVEFORM_OPTIONS, "meta")


def evidence(described: Json, rows: Any, labels: Any, options: Json, certifying: bool) -> Json:
    """A certificate needs labels. Groups that have a column travel in the rows, under its name."""
    target = Target.of(described["target"], tuple(described["classes"]))
    check_options(options, OPTIONS if is_path(rows) else _IN_MEMORY)
    if not is_path(rows):
        return _from_memory(as_rows(rows), labels, options, target, _schema(described))
    if labels is not None or not isinstance(options.get("groups", ""), str):
        raise OptionError("With a file of rows, `target` and `groups` name its columns.")
    options = {"target": target.column} | options if certifying else options
    return _from_file(Path(rows), options, target, _schema(described), described["grouped_by"])


def _from_memory(
    rows: list[Any], labels: Any, options: Json, target: Target, schema: Schema
) -> Json:
    named = options.get("target") if labels is None else labels
    if isinstance(named, str | None):
        name, labels = named or (None if target.column in schema.names else target.column), None
        if all(isinstance(row, dict) and name in row for row in rows):
            values = [row[name] for row in rows]
            labels = values if named or any(value is not None for value in values) else None
        elif named:
            raise InputError(f"The rows have no column {named!r}.")
    return _request(rows, labels, options.get("groups"))


def _from_file(
    path: Path, options: Json, target: Target, schema: Schema, usual: str | None
) -> Json:
    from demur.app.batch.evaluation_data import ColumnNames, read_evaluation_data
    from demur.app.batch.inputs import Inputs
    from demur.app.tables.reading import errors_prefixed

    wanted = ColumnNames(options.get("target"), options.get("groups"), usual)
    rows, labels, groups = read_evaluation_data(Inputs.of(path, options), schema, target, wanted)
    if labels is not None:
        with errors_prefixed(path):
            y = target.encode(labels, len(rows))
        labels = y if target.regression else target.labels[y]
    return _request(rows.records(schema), labels, groups)


def _request(rows: list[Any], labels: Any, groups: Any) -> Json:
    if not isinstance(groups, str | None):
        name, groups = name_of(groups), as_list(groups) or []
        if name and len(groups) == len(rows) and all(isinstance(row, dict) for row in rows):
            rows, groups = [{name: one} | row for row, one in zip(rows, groups, strict=True)], name
    return {"rows": rows, "labels": as_list(labels), "groups": groups}


def _schema(described: Json) -> Schema:
    schema = described["schema"]
    names = tuple(column["name"] for column in schema["columns"])
    return Schema(
        names,
        np.array([KINDS.index(column["type"]) for column in schema["columns"]], np.int32),
        {c["name"]: tuple(c["categories"]) for c in schema["columns"] if "categories" in c},
        np.zeros(len(names)),
        named=names != tuple(f"x{j}" for j in range(len(names))),
        signal=schema["signal"],
        sample_rate=schema["sample_rate"],
        channels=tuple(schema.get("channels", ())),
        extras=schema.get("extras", 0),
    )
