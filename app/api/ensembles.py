"""Add, replace and remove a live model's ensembles."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Literal, TypeVar

from fastapi import APIRouter, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile

from demur.app.api.bodies import parse_json
from demur.app.api.predict import check_count
from demur.app.api.shapes import Editing, Running, Strict
from demur.app.errors import MalformedError, MediaTypeError
from demur.app.registry.versions import Edit
from demur.app.serving import newcomers
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.core.changes import membership
from demur.core.ensembles.kinds import MAX_GRAPHS, check_ensemble_name
from demur.core.errors import InputError, LimitError
from demur.core.model import Model

router = APIRouter(prefix="/v1/admin/models/{name}/ensembles", tags=["ensembles"])

Label = str | bool | int | float
Reader = Callable[[Model], tuple[Any, Any]]  # gives the rows and the labels, or None for each
Shape = TypeVar("Shape", bound=BaseModel)


class Joining(Strict):
    rank: int | None = Field(None, description="1 is first. By default last, or as it was.")
    ensemble_reject_rate: float | None = Field(None, description="Its own rate; 0.2 by default.")
    columns: list[str] | None = Field(None, description="The columns it reads, in its order.")
    classes: list[Label] | None = Field(None, description="The classes, in its order.")
    output: str | None = Field(None, description="The output that holds the probabilities.")


class Labelled(Strict):
    rows: list[Any] | None = None
    labels: list[Label] | None = None


class FileFields(Joining):
    model_config = ConfigDict(strict=False)  # a form holds only text

    target: str | None = Field(None, description="The column of labels in `rows`.")

    @field_validator("columns", "classes", mode="before")
    @classmethod
    def _listed(cls, text: str) -> Any:
        is_json = text.lstrip().startswith("[")
        return parse_json(text.encode()) if is_json else [part.strip() for part in text.split(",")]


class RemoteFields(Joining, Labelled):
    url: str
    model: str
    protocol: Literal["demur", "oip"] = "demur"
    timeout: float = Field(2.0, description="Seconds for the whole exchange.")
    key_env: str | None = Field(None, examples=["DEMUR_REMOTE_KEY_PARTNER"])
    input: str | None = Field(None, description="oip: send one matrix under this name.")
    datatype: Literal["FP32", "FP64"] = "FP64"


def _documented() -> dict[str, Any]:
    binary, form = {"type": "string", "format": "binary"}, FileFields.model_json_schema()
    form["properties"] |= {"file": {"type": "array", "items": binary}, "rows": binary}
    content = {"multipart/form-data": form, "application/json": RemoteFields.model_json_schema()}
    return {"requestBody": {"content": {kind: {"schema": one} for kind, one in content.items()}}}


@router.put("/{ensemble}", openapi_extra=_documented())
async def put_ensemble(
    name: str, ensemble: str, request: Request, edit: Editing, service: Running
) -> dict[str, Any]:
    """A .demur file or ONNX files as a form, or a remote ensemble as JSON. Nothing is retrained."""
    check_ensemble_name(ensemble)
    kind = request.headers.get("content-type", "").lower()
    if kind.startswith("multipart/form-data"):
        joining = await _from_form(service, ensemble, request)
    elif kind.startswith("application/json"):
        joining = await asyncio.to_thread(_from_json, service, await request.body())
    else:
        raise MediaTypeError(
            "Send files as multipart/form-data, in the field `file`, or a remote ensemble as "
            "application/json."
        )
    return await asyncio.to_thread(_join, service, name, ensemble, edit, *joining)


@router.delete("/{ensemble}")
def delete_ensemble(name: str, ensemble: str, edit: Editing, service: Running) -> dict[str, Any]:
    """The others keep their weights, and a committee keeps its parts."""
    edit = edit._replace(change=f"removed the ensemble {ensemble}")
    return service.change(name, edit, lambda model: model.remove(ensemble))


def _join(
    service: Service,
    name: str,
    ensemble: str,
    edit: Edit,
    given: Joining,
    newcomer: newcomers.Newcomer,
    read: Reader,
) -> dict[str, Any]:
    told: dict[str, Any] = {}

    def compute(model: Model) -> Model:
        X, y = read(model)
        source, notes = newcomer(model, X)
        done = membership.add(
            model, ensemble, source, X, y, given.rank, given.ensemble_reject_rate, service.ask
        )
        effect = None
        if done.before and done.after:
            effect = {"before": asdict(done.before), "after": asdict(done.after)}
        told.update(effect=effect, suggested_rank=done.suggested_rank, notes=[*notes, *done.notes])
        told["replaced"] = ensemble in model.ensembles
        return done.model

    place = "" if given.rank is None else f" at rank {given.rank}"
    edit = edit._replace(change=f"put the ensemble {ensemble}{place}")
    return service.change(name, edit, compute) | told


def _from_json(service: Service, body: bytes) -> tuple[Joining, newcomers.Newcomer, Reader]:
    given = _valid(RemoteFields, parse_json(_within_limit(service, body)))
    own = RemoteFields.model_fields.keys() - Joining.model_fields - Labelled.model_fields.keys()
    fields = given.model_dump(include=own | {"output"})
    newcomer = newcomers.from_address(service, fields, given.columns, given.classes)
    return given, newcomer, _json_rows(service, given)


async def _from_form(
    service: Service, ensemble: str, request: Request
) -> tuple[Joining, newcomers.Newcomer, Reader]:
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
    given, tables = _valid(FileFields, texts), [part for part in parts if part[0] == "rows"]
    if not files or len(tables) > 1:
        raise InputError("Send a .demur file or ONNX files in `file`, and at most one in `rows`.")
    for _, content, kind in tables:
        content = _within_limit(service, content)
        if kind == "application/json":
            read = _json_rows(
                service, _valid(Labelled, await service.off_loop(parse_json, content))
            )
        else:
            read = _table_rows(service, content, given.target, dict(request.query_params))
    wiring = given.model_dump(include={"columns", "classes", "output"}, exclude_none=True)
    newcomer = await asyncio.to_thread(newcomers.from_files, service, ensemble, files, wiring)
    return given, newcomer, read


def _json_rows(service: Service, given: Labelled) -> Reader:
    check_count(len(given.rows or ()), service.settings.max_rows)
    return lambda _: (given.rows, given.labels)


def _table_rows(
    service: Service, content: bytes, target: str | None, options: dict[str, str]
) -> Reader:
    def read(model: Model) -> tuple[Any, Any]:
        from demur.app.tables.reading import naming, read_upload, split_labels

        with naming("rows"):
            table = read_upload(content, model.schema, service.settings.max_rows, options)
            return split_labels(table, model, target)

    return read


def _within_limit(service: Service, content: bytes) -> bytes:
    """The gate allows this route a model's size, which is too much for rows."""
    if len(content) > (limit := service.settings.max_body_mb) * MB:
        raise LimitError(f"The rows are over the limit of {limit:g} MB. A sample of them will do.")
    return content


def _valid(shape: type[Shape], fields: Any) -> Shape:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        problems = [one | {"loc": ("body", *one["loc"])} for one in error.errors()]
        raise RequestValidationError(problems) from None
