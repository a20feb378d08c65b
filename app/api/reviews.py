"""The routes of the review queue: its settings, its rows and their verdicts."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from demur.app.api.dependencies import AuthorDep, JsonRoute, ServiceDep
from demur.app.registry import queues, reviews
from demur.app.schemas.reviews import NewVerdict, QueueChange, QueueState, Review, ReviewPage
from demur.app.serving import verdicts

router = APIRouter(tags=["reviews"], route_class=JsonRoute)


@router.get("/v1/admin/models/{name}/queue")
def describe_queue(name: str, service: ServiceDep) -> QueueState:
    """Show the queue's settings, and how many rows it holds."""
    return QueueState.model_validate(queues.state(service.database, name))


@router.put("/v1/admin/models/{name}/queue")
def change_queue(
    name: str, settings: QueueChange, author: AuthorDep, service: ServiceDep
) -> QueueState:
    """Change the queue's settings. While it is on, rejected rows are stored."""
    queues.configure(service.database, name, author, **settings.changes())
    service.refresh_cache()
    return describe_queue(name, service)


@router.get("/v1/reviews")
def list_reviews(
    service: ServiceDep,
    model: Annotated[str | None, Query(description="Only this model's rows.")] = None,
    status: Literal["pending", "reviewed"] = "pending",
    limit: Annotated[int, Query(ge=1, le=1000, description="The most rows on the page.")] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9, description="How many rows to skip.")] = 0,
    search: Annotated[str, Query(description="Only rows with this key or id.")] = "",
) -> ReviewPage:
    """List pending rows, costliest first, or reviewed ones, latest first."""
    page = reviews.page(service.database, model, status, limit, offset, search)
    return ReviewPage.model_validate(page)


@router.get(
    "/v1/reviews/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def export_verdicts(
    service: ServiceDep,
    model: str,
    min_confidence: Annotated[float, Query(ge=0, le=1, description="Only verdicts so sure.")] = 0,
    details: Annotated[bool, Query(description="Add key, id, confidence, reviewer.")] = False,
) -> Response:
    """Download the reviewed rows with their labels, to train on. They cannot certify an error."""
    content = verdicts.export(service.registry, model, min_confidence, details)
    headers = {"Content-Disposition": f'attachment; filename="{model}-verdicts.csv"'}
    return Response(content, headers=headers, media_type="text/csv")


@router.get("/v1/reviews/{review_id}")
def fetch_review(review_id: str, request: Request, service: ServiceDep) -> Review:
    """Show a queued row's status and verdict. A key of scope review sees the row as well."""
    may_see_row = request.scope["caller"].may("review")
    return Review.model_validate(reviews.fetch(service.database, review_id, may_see_row))


@router.post("/v1/reviews/{review_id}/verdict")
def give_verdict(
    review_id: str, verdict: NewVerdict, author: AuthorDep, service: ServiceDep
) -> Review:
    """Give a row its label. The first verdict stands, unless a later one says `replace`."""
    review = reviews.give_verdict(
        service.database, review_id, verdict.label, verdict.confidence, author, verdict.replace
    )
    return Review.model_validate(review)


@router.delete("/v1/reviews/{review_id}")
def dismiss_review(review_id: str, service: ServiceDep) -> Review:
    """Erase a queued row at once. Its status, and any verdict, can still be fetched."""
    return Review.model_validate(reviews.dismiss(service.database, review_id))
