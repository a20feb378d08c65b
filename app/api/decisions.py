"""The routes of the decision log: its settings, its export, and the outcomes of its decisions."""

import asyncio
import time
from collections.abc import Iterator
from typing import IO, Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from demur.app.api.dependencies import AuthorDep, JsonRoute, ServiceDep
from demur.app.api.outcome_requests import (
    outcome_options,
    outcome_parameters,
    outcomes_body,
    read_outcomes,
    scope_of,
)
from demur.app.registry import decision_logs, outcome_uploads, outcomes
from demur.app.schemas.base import MAX_RETENTION_DAYS
from demur.app.schemas.decisions import (
    LogChange,
    LogState,
    OutcomeUploads,
    RecordedOutcomes,
    WithdrawnUpload,
)
from demur.app.settings import MB
from demur.core.data.cells import DAY

router = APIRouter(tags=["decisions"], route_class=JsonRoute)

_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@router.get("/v1/admin/models/{name}/log")
def describe_log(name: str, service: ServiceDep) -> LogState:
    """Show the log's settings, and how many decisions it holds."""
    return LogState.model_validate(decision_logs.state(service.database, name))


@router.put("/v1/admin/models/{name}/log")
def change_log(name: str, settings: LogChange, author: AuthorDep, service: ServiceDep) -> LogState:
    """Change the log's settings. While it is on, each prediction has a decision_id."""
    decision_logs.configure(service.database, name, author, **settings.changes())
    service.refresh_cache()
    return describe_log(name, service)


@router.get(
    "/v1/admin/models/{name}/log/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def export_log(
    name: str,
    service: ServiceDep,
    format: Literal["csv", "parquet"] = "csv",
    labelled: Annotated[bool, Query(description="Only rows and outcomes, to train on.")] = False,
    days: Annotated[
        float | None, Query(gt=0, le=MAX_RETENTION_DAYS, description="Only the latest days.")
    ] = None,
) -> StreamingResponse:
    """Download every decision that is held, with its outcome and any stored row."""
    from demur.app.serving.log_export import export  # polars loads only when it is needed

    since = time.time() - days * DAY if days else 0
    file = export(service.database, name, format, labelled, since)
    headers = {"Content-Disposition": f'attachment; filename="{name}-decisions.{format}"'}
    return StreamingResponse(_chunks(file), headers=headers, media_type=_MEDIA_TYPES[format])


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a file's content a megabyte at a time, and then close it."""
    with file:
        while chunk := file.read(MB):
            yield chunk


@router.post(
    "/v1/models/{name}/outcomes",
    openapi_extra=outcomes_body() | {"parameters": outcome_parameters()},
)
async def give_outcomes(
    name: str, request: Request, author: AuthorDep, service: ServiceDep
) -> RecordedOutcomes:
    """Record true labels, by decision_id or by key. Send JSON, or a table with those columns.

    If keys are ambiguous, the query can say which decisions they mean.
    """
    options = outcome_options(request.query_params)
    new_outcomes = await read_outcomes(service, name, request)
    source = outcome_uploads.Source(author, options.file)
    counts = await asyncio.to_thread(
        outcomes.record, service.database, name, new_outcomes, source, scope_of(options)
    )
    return RecordedOutcomes.model_validate(counts)


@router.get("/v1/models/{name}/outcomes")
def list_outcome_uploads(
    name: str,
    service: ServiceDep,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most to list.")] = 100,
    skip: Annotated[int, Query(ge=0, le=10**9, description="How many newer ones to omit.")] = 0,
) -> OutcomeUploads:
    """List the latest requests that gave outcomes, with who sent each."""
    uploads = outcome_uploads.latest(service.database, name, limit, skip)
    return OutcomeUploads.model_validate({"model": name, "uploads": uploads})


@router.delete("/v1/admin/models/{name}/outcomes/{upload_id}")
def withdraw_outcomes(
    name: str, upload_id: str, author: AuthorDep, service: ServiceDep
) -> WithdrawnUpload:
    """Take back one upload's outcomes, as if it had never been sent."""
    withdrawn = outcome_uploads.withdraw(service.database, name, upload_id, author)
    return WithdrawnUpload.model_validate(withdrawn)
