"""The review queue and its verdicts."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from demur.app.api.dependencies import AuthorDep, ServiceDep, StrictModel
from demur.app.api.json_bodies import BoundedRoute
from demur.app.registry import queues, reviews
from demur.app.serving import verdicts
from demur.core.tasks.target import Label

router = APIRouter(tags=["reviews"], route_class=BoundedRoute)


class QueueChange(StrictModel):
    enabled: bool | None = Field(None, examples=[True])
    max_rows: int | None = Field(None, ge=1, le=1_000_000, examples=[10_000])
    max_mb: float | None = Field(None, gt=0, le=100_000, examples=[256])
    retention_days: float | None = Field(None, gt=0, le=36_500, examples=[30])


class Verdict(StrictModel):
    label: Label = Field(description="A class, or for regression a number.")
    confidence: float = Field(ge=0, le=1, description="How sure the reviewer is.")
    replace: bool = Field(False, description="Overrule an earlier verdict.")


@router.get("/v1/admin/models/{name}/queue")
def describe_queue(name: str, service: ServiceDep) -> dict[str, Any]:
    """The queue's settings, and how many rows it holds."""
    return queues.state(service.database, name)


@router.put("/v1/admin/models/{name}/queue")
def change_queue(
    name: str, given: QueueChange, author: AuthorDep, service: ServiceDep
) -> dict[str, Any]:
    """While it is on, rejected rows are stored. Absent fields stay as they are."""
    queues.configure(service.database, name, author, **given.model_dump(exclude_none=True))
    service.refresh_cache()
    return queues.state(service.database, name)


@router.get("/v1/reviews")
def list_reviews(
    service: ServiceDep,
    model: str | None = None,
    status: Literal["pending", "reviewed"] = "pending",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    search: Annotated[str, Query(description="Only rows with this key or id.")] = "",
) -> dict[str, Any]:
    """Pending rows, costliest first, or reviewed ones, latest first."""
    return reviews.page(service.database, model, status, limit, offset, search)


@router.get(
    "/v1/reviews/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def export_verdicts(
    service: ServiceDep,
    model: str,
    min_confidence: Annotated[float, Query(ge=0, le=1)] = 0,
    details: Annotated[bool, Query(description="Add the id, confidence and reviewer.")] = False,
) -> Response:
    """Reviewed rows with their labels, to train on. They cannot certify an error rate."""
    content = verdicts.export(service.database, model, min_confidence, details)
    headers = {"Content-Disposition": f'attachment; filename="{model}-verdicts.csv"'}
    return Response(content, headers=headers, media_type="text/csv")


@router.get("/v1/reviews/{review_id}")
def fetch_review(review_id: str, request: Request, service: ServiceDep) -> dict[str, Any]:
    """The status and the verdict. A key of scope review sees the row as well."""
    return reviews.fetch(service.database, review_id, request.scope["caller"].may("review"))


@router.post("/v1/reviews/{review_id}/verdict")
def give_verdict(
    review_id: str, given: Verdict, author: AuthorDep, service: ServiceDep
) -> dict[str, Any]:
    """The first verdict stands, unless a later one says `replace`."""
    return reviews.give_verdict(
        service.database, review_id, given.label, given.confidence, author, given.replace
    )


@router.delete("/v1/reviews/{review_id}")
def dismiss_review(review_id: str, service: ServiceDep) -> dict[str, Any]:
    """Erase the row now. Its id, and any verdict, still answer."""
    return reviews.dismiss(service.database, review_id)
