"""Parse a request to add an ensemble: files in a form, or a remote ensemble as JSON."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile

from demur.app.api.dependencies import StrictModel
from demur.app.api.inference import check_count
from demur.app.api.json_bodies import parse_json
from demur.app.errors import MalformedError
from demur.app.serving import ensemble_sources
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.app.tables.read_options import TABLE_OPTIONS
from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS
from demur.core.errors import InputError, LimitError
from demur.core.model import Model
from demur.core.tasks.target import Label

RowReader = Callable[[Model], tuple[Any, Any, Any]]  # the rows, labels and groups, or None for each
Shape = TypeVar("Shape", bound=BaseModel)


class EnsembleFields(StrictModel):
    rank: int | None = Field(None, description="1 is first. By default last, or as it was.")
    ensemble_reject_rate: float | None = Field(None, description="By default, labels decide.")
    fresh: bool = Field(False, description="It was not trained on the rows, whatever it seems.")
    columns: list[str] | None = Field(None, description="The columns it reads, in its order.")
    classes: list[Label] | None = Field(None, description="The classes, in its order.")
    output: str | None = Field(None, description="The output that holds the probabilities.")


class Labelled(StrictModel):
    rows: list[Any] | None = None
    labels: list[Label] | None = None
    groups: str | list[str | int] | None = None


class FileFields(EnsembleFields):
    model_config = ConfigDict(strict=False)  # a form holds only text

    target: str | None = Field(None, description="The column of labels in `rows`.")

    @field_validator("columns", "classes", mode="before")
    @classmethod
    def _listed(cls, text: str) -> Any:
        is_json = text.lstrip().startswith("[")
        return parse_json(text.encode()) if is_json else [part.strip() for part in text.split(",")]


class RemoteFields(EnsembleFields, Labelled):
    url: str
    model: str
    protocol: Literal["demur", "oip"] = "demur"
    timeout: float = Field(2.0, description="Seconds for the whole exchange.")
    key_env: str | None = Field(None, examples=["DEMUR_REMOTE_KEY_PARTNER"])
    input: str | None = Field(None, description="oip: send one matrix under this name.")
    datatype: Literal["FP32", "FP64"] = "FP64"


def request_body() -> dict[str, Any]:
    """For the OpenAPI document."""
    binary, form = {"type": "string", "format": "binary"}, FileFields.model_json_schema()
    form["properties"] |= {"file": {"type": "array", "items": binary}, "rows": binary}
    content = {"multipart/form-data": form, "application/json": RemoteFields.model_json_schema()}
    return {"requestBody": {"content": {kind: {"schema": one} for kind, one in content.items()}}}


def from_json(
    service: Service, body: bytes
) -> tuple[EnsembleFields, ensemble_sources.EnsembleSource, RowReader]:
    given = _validated(RemoteFields, parse_json(_within_limit(service, body)))
    own = (
        RemoteFields.model_fields.keys()
        - EnsembleFields.model_fields
        - Labelled.model_fields.keys()
    )
    fields = given.model_dump(include=own | {"output"})
    build = ensemble_sources.from_address(service, fields, given.columns, given.classes)
    return given, build, _json_rows(service, given)


async def from_form(
    service: Service, ensemble: str, request: Request
) -> tuple[EnsembleFields, ensemble_sources.EnsembleSource, RowReader]:
    files, texts, read = [], {}, _json_rows(service, Labelled())
    limit = int(service.settings.max_body_mb * MB)
    try:
        form = await request.form(max_files=MAX_GRAPHS + 1, max_fields=32, max_part_size=limit)
    except FormParserError as error:
        raise MalformedError("The multipart body is malformed. Send it again.") from error
    try:
        parts = [
            (field, await value.read(), value.content_type)
            if isinstance(value, UploadFile)
            else (field, value.encode(), None)
            for field, value in form.multi_items()
        ]
    finally:
        await form.close()
    for field, content, _ in parts:
        if field == "file":
            files.append(content)
        elif field != "rows" and content:
            texts[field] = content.decode(errors="replace")
    given, tables = _validated(FileFields, texts), [part for part in parts if part[0] == "rows"]
    if not files or len(tables) > 1:
        raise InputError("Send a .demur file or ONNX files in `file`, and at most one in `rows`.")
    for _, content, kind in tables:
        content = _within_limit(service, content)
        if kind == "application/json":
            read = _json_rows(
                service, _validated(Labelled, await service.off_loop(parse_json, content))
            )
        else:
            options = {k: v for k, v in request.query_params.items() if k in TABLE_OPTIONS}
            read = _table_rows(service, content, given.target, options)
    mapping = given.model_dump(include={"columns", "classes", "output"}, exclude_none=True)
    build = await asyncio.to_thread(ensemble_sources.from_files, service, ensemble, files, mapping)
    return given, build, read


def _json_rows(service: Service, given: Labelled) -> RowReader:
    check_count(len(given.rows or ()), service.settings.max_rows)
    return lambda _: (given.rows, given.labels, given.groups)


def _table_rows(
    service: Service, content: bytes, target: str | None, options: dict[str, str]
) -> RowReader:
    def read(model: Model) -> tuple[Any, Any, Any]:
        from demur.app.batch.evaluation_data import groups_in
        from demur.app.tables.sheet import Sheet

        most = service.settings.max_rows
        sheet = Sheet.of_upload("rows", content, model.schema.names, most, options)
        label_names = (target or model.target.column, model.target.column)
        groups = groups_in(sheet, model.schema, model.dependence.grouped_by, label_names)
        return *sheet.labelled(model.schema, model.target, target), groups

    return read


def _within_limit(service: Service, content: bytes) -> bytes:
    """The middleware lets this route's body be as large as a model, which is too much for rows."""
    if len(content) > (limit := service.settings.max_body_mb) * MB:
        raise LimitError(f"The rows are over the limit of {limit:g} MB. A sample of them will do.")
    return content


def _validated(shape: type[Shape], fields: Any) -> Shape:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        problems = [one | {"loc": ("body", *one["loc"])} for one in error.errors()]
        raise RequestValidationError(problems) from None
