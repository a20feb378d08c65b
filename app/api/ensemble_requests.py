"""Read a request to add an ensemble: files in a form, or a remote ensemble as JSON."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile

from demur.app.api.dependencies import validated
from demur.app.api.inference import check_count
from demur.app.api.json_bodies import parse_json
from demur.app.errors import MalformedError, MediaTypeError
from demur.app.schemas.ensembles import (
    NewEnsemble,
    NewFileEnsemble,
    NewRemoteEnsemble,
    RemoteAddress,
    ThresholdRows,
)
from demur.app.serving import ensemble_sources
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.app.tables.read_options import TABLE_OPTIONS
from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS
from demur.core.errors import InputError, LimitError
from demur.core.model import Model

_MAX_FORM_FIELDS = 32  # several times as many as the form has
_LIST_FIELDS = ("columns", "classes")


class ThresholdData(NamedTuple):
    """The rows that set a new ensemble's threshold, as `Model.add` takes them. Any may be None."""

    X: Any
    y: Any
    groups: Any


# A table can only be read with the columns of the version that the change starts from.
RowReader = Callable[[Model], ThresholdData]


class EnsembleRequest(NamedTuple):
    """A request to add an ensemble, as far as it can be read without the model that it joins."""

    options: NewEnsemble
    build: ensemble_sources.EnsembleSource
    read_rows: RowReader


class _FormPart(NamedTuple):
    """One field or file of a multipart form."""

    field: str
    content: bytes
    media_type: str | None  # None unless it is a file


def ensemble_body() -> dict[str, Any]:
    """Describe the body for the OpenAPI document. FastAPI cannot, since it has two formats."""
    file = {"type": "string", "format": "binary"}
    form = NewFileEnsemble.model_json_schema()
    form["properties"] |= {"file": {"type": "array", "items": file}, "rows": file}
    content = {
        "multipart/form-data": {"schema": form},
        "application/json": {"schema": NewRemoteEnsemble.model_json_schema()},
    }
    return {"requestBody": {"content": content}}


async def read_ensemble_request(
    service: Service, ensemble_name: str, request: Request
) -> EnsembleRequest:
    """Read the request in whichever format its content type names."""
    media_type = request.headers.get("content-type", "").lower()
    if media_type.startswith("multipart/form-data"):
        return await _from_form(service, ensemble_name, request)
    if media_type.startswith("application/json"):
        return await asyncio.to_thread(_from_json, service, await request.body())
    raise MediaTypeError(
        "Send files as multipart/form-data, in the field `file`, or a remote ensemble as "
        "application/json."
    )


def _from_json(service: Service, body: bytes) -> EnsembleRequest:
    """Read the request for a remote ensemble."""
    _check_rows_size(service, body)
    remote = validated(NewRemoteEnsemble, parse_json(body))
    address = remote.model_dump(include={*RemoteAddress.model_fields, "output"})
    build = ensemble_sources.from_address(service, address, remote.columns, remote.classes)
    return EnsembleRequest(remote, build, _json_rows(service, remote))


async def _from_form(service: Service, ensemble_name: str, request: Request) -> EnsembleRequest:
    """Read a form that has the ensemble in `file`, any rows in `rows`, and options as text."""
    parts = await _form_parts(service, request)
    options = _form_options(parts)
    files = [part.content for part in parts if part.field == "file"]
    row_parts = [part for part in parts if part.field == "rows"]
    if not files or len(row_parts) > 1:
        raise InputError("Send a .demur file or ONNX files in `file`, and at most one in `rows`.")
    if row_parts:
        read_rows = await _uploaded_rows(service, request, row_parts[0], options.target)
    else:
        read_rows = _json_rows(service, ThresholdRows())
    onnx_options = options.model_dump(include={"columns", "classes", "output"}, exclude_none=True)
    build = await asyncio.to_thread(
        ensemble_sources.from_files, service, ensemble_name, files, onnx_options
    )
    return EnsembleRequest(options, build, read_rows)


async def _form_parts(service: Service, request: Request) -> list[_FormPart]:
    """Read every field and file of a multipart form into memory."""
    try:
        form = await request.form(
            max_files=MAX_GRAPHS + 1,  # and one file of rows
            max_fields=_MAX_FORM_FIELDS,
            max_part_size=int(service.settings.max_body_mb * MB),
        )
    except FormParserError as error:
        raise MalformedError("The multipart body is malformed. Send it again.") from error
    parts = []
    try:
        for field, value in form.multi_items():
            if isinstance(value, UploadFile):
                parts.append(_FormPart(field, await value.read(), value.content_type))
            else:
                parts.append(_FormPart(field=field, content=value.encode(), media_type=None))
    finally:
        await form.close()
    return parts


def _form_options(parts: Sequence[_FormPart]) -> NewFileEnsemble:
    """Validate the fields of a form that are no files. An empty one counts as absent."""
    fields: dict[str, Any] = {
        part.field: part.content.decode(errors="replace")
        for part in parts
        if part.field not in ("file", "rows") and part.content
    }
    for field in _LIST_FIELDS:
        if field in fields:
            fields[field] = _as_list(fields[field])
    return validated(NewFileEnsemble, fields)


def _as_list(text: str) -> Any:
    """Read a list that is written as JSON, or else with commas between its items."""
    if text.lstrip().startswith("["):
        return parse_json(text.encode())
    return [item.strip() for item in text.split(",")]


async def _uploaded_rows(
    service: Service, request: Request, part: _FormPart, target_column: str | None
) -> RowReader:
    """Return the reader of a form's `rows`, which are JSON or any table."""
    _check_rows_size(service, part.content)
    if part.media_type == "application/json":
        document = await service.off_loop(parse_json, part.content)
        return _json_rows(service, validated(ThresholdRows, document))
    query = request.query_params
    read_options = {name: value for name, value in query.items() if name in TABLE_OPTIONS}
    return _table_rows(service, part.content, target_column, read_options)


def _json_rows(service: Service, body: ThresholdRows) -> RowReader:
    """Return a reader of rows that came as JSON, which are the same for any model."""
    check_count(len(body.rows or ()), service.settings.max_rows)
    return lambda model: ThresholdData(X=body.rows, y=body.labels, groups=body.groups)


def _table_rows(
    service: Service, content: bytes, target_column: str | None, read_options: dict[str, str]
) -> RowReader:
    """Return a reader of an uploaded table, whose labels are in `target_column` if one is named."""

    def read(model: Model) -> ThresholdData:
        """Read the model's columns, and any labels and groups."""
        # These load polars, which a worker that gets only JSON never needs.
        from demur.app.batch.evaluation_data import groups_in
        from demur.app.tables.sheet import Sheet

        max_rows = service.settings.max_rows
        sheet = Sheet.of_upload("rows", content, model.schema.names, max_rows, read_options)
        label_names = (target_column or model.target.column, model.target.column)
        groups = groups_in(sheet, model.schema, model.dependence.grouped_by, label_names)
        X, y = sheet.labelled(model.schema, model.target, target_column)
        return ThresholdData(X, y, groups)

    return read


def _check_rows_size(service: Service, content: bytes) -> None:
    """Hold rows to the usual limit, since this route's body may be as large as a model."""
    limit = service.settings.max_body_mb
    if len(content) > limit * MB:
        raise LimitError(f"The rows are over the limit of {limit:g} MB. A sample of them will do.")
