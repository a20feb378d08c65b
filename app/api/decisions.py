"""The decision log, and the outcomes that come for its decisions."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import Field, ValidationError

from demur.app.api.dependencies import AuthorDep, ServiceDep, StrictModel
from demur.app.api.inference import check_count
from demur.app.api.json_bodies import BoundedRoute, parse_json
from demur.app.api.predict import is_json
from demur.app.registry import decision_logs, outcomes
from demur.app.registry.decisions import key_text
from demur.app.registry.outcomes import Outcome
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.core.data.cells import DAY, Vocabulary
from demur.core.data.validation import check_options
from demur.core.errors import InputError
from demur.core.tasks.target import Label

router = APIRouter(tags=["decisions"], route_class=BoundedRoute)

_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


class LogChange(StrictModel):
    enabled: bool | None = Field(None, examples=[True])
    key: str | None = Field(
        None,
        max_length=200,
        pattern=r"^[^\x00]*$",
        description='A column of the rows; "" for none.',
    )
    audit_rate: float | None = Field(None, ge=0, le=1, examples=[0.02])
    store_rows: bool | None = None
    max_rows: int | None = Field(None, ge=1, le=10**10, examples=[20_000_000])
    max_mb: float | None = Field(None, gt=0, le=10**7, examples=[4096])
    retention_days: float | None = Field(None, gt=0, le=36_500, examples=[90])

    def changes(self) -> dict[str, Any]:
        given = self.model_dump(exclude_none=True)
        return given | {"key": None} if self.key == "" else given


class GivenOutcome(StrictModel):
    decision_id: str | None = None
    key: str | int | float | None = None
    label: Label | None = Field(description="A class or a number. null is passed over.")


class GivenOutcomes(StrictModel):
    outcomes: Annotated[list[GivenOutcome], Field(fail_fast=True)]


@router.get("/v1/admin/models/{name}/log")
def describe_log(name: str, service: ServiceDep) -> dict[str, Any]:
    """The log's settings, and how many decisions it holds."""
    return decision_logs.state(service.database, name)


@router.put("/v1/admin/models/{name}/log")
def change_log(
    name: str, given: LogChange, author: AuthorDep, service: ServiceDep
) -> dict[str, Any]:
    """While it is on, each prediction has a decision_id. Absent fields stay as they are."""
    decision_logs.configure(service.database, name, author, **given.changes())
    service.refresh_cache()
    return decision_logs.state(service.database, name)


@router.get(
    "/v1/admin/models/{name}/log/export",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
def export_log(
    name: str,
    service: ServiceDep,
    format: Literal["csv", "parquet"] = "csv",
    labelled: Annotated[bool, Query(description="Only rows and outcomes, to train on.")] = False,
    days: Annotated[float | None, Query(gt=0, le=36_500, description="Only the latest.")] = None,
) -> StreamingResponse:
    """Every decision that is held, with its outcome and any stored row."""
    from demur.app.serving.log_export import export

    file = export(service.database, name, format, labelled, time.time() - days * DAY if days else 0)
    headers = {"Content-Disposition": f'attachment; filename="{name}-decisions.{format}"'}
    return StreamingResponse(_chunks(file), headers=headers, media_type=_MEDIA_TYPES[format])


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(MB), b"")


def _outcomes_body() -> dict[str, Any]:
    """For the OpenAPI document."""
    listed = {"type": "array", "items": GivenOutcome.model_json_schema()}
    schema = {"type": "object", "properties": {"outcomes": listed}, "required": ["outcomes"]}
    content = {"application/json": {"schema": schema}, "text/csv": {"schema": {"type": "string"}}}
    return {"requestBody": {"content": content}}


@router.post("/v1/models/{name}/outcomes", openapi_extra=_outcomes_body())
async def give_outcomes(name: str, request: Request, service: ServiceDep) -> dict[str, Any]:
    """True labels, by decision_id or by key: as JSON, or a table with those columns."""
    body, query = await request.body(), dict(request.query_params)
    if is_json(request.headers.get("content-type", "").encode("latin-1"), body):
        check_options(query, ())
        given = await asyncio.to_thread(_from_json, body, service.settings.max_rows)
    else:
        given = await asyncio.to_thread(_from_table, service, name, body, query)
    for row, one in enumerate(given, 1):
        if one.label is not None and not (one.decision_id or one.key):
            raise InputError(f"Outcome {row} has no decision_id and no key. None was recorded.")
    return await asyncio.to_thread(outcomes.record, service.database, name, given)


def _from_json(body: bytes, most: int) -> list[Outcome]:
    document = parse_json(body)
    if isinstance(document, dict) and isinstance(document.get("outcomes"), list):
        check_count(len(document["outcomes"]), most)
    try:
        given = GivenOutcomes.model_validate(document).outcomes
    except ValidationError as error:
        problems = [one | {"loc": ("body", *one["loc"])} for one in error.errors()]
        raise RequestValidationError(problems) from None
    return [Outcome(one.decision_id, key_text(one.key), one.label) for one in given]


def _from_table(
    service: Service, name: str, body: bytes, query: Mapping[str, str]
) -> list[Outcome]:
    from demur.app.tables.sheet import Sheet

    with service.database.reading() as connection:
        target = [*outcomes.targets_of(connection, name).values()][-1]
        key = decision_logs.settings_of(connection, name).key
    options = dict(query)
    keys = ["key", *filter(None, [key])]
    labels = [options.pop("target")] if "target" in options else ["outcome", target.column, "label"]
    most = service.settings.max_rows
    sheet = Sheet.of_upload("outcomes", body, ["decision_id", *keys, *labels], most, options)
    header = Vocabulary(sheet.source.names)
    by_id, by_key, column = (
        next((one for one in names if header.find(one) is not None), None)
        for names in (["decision_id"], keys, labels)
    )
    if column is None or not (by_id or by_key):
        raise InputError(
            f"The table needs a column decision_id or {keys[-1]!r}, and one of labels: "
            f"{' or '.join(map(repr, dict.fromkeys(labels)))}, or as --target names it."
        )
    ids, values = (
        sheet.text(one, missing_words=False) if one else [None] * sheet.block.height
        for one in (by_id, by_key)
    )
    rows = zip(ids, map(key_text, values), sheet.labels_for(column, target).tolist(), strict=True)
    return [Outcome(text, own, label if label == label else None) for text, own, label in rows]
