"""The review queue: its list, its settings and its export."""

from typing import Annotated, Literal

from fastapi import Query, Response

from demur.app.api.reviews import export_verdicts
from demur.app.console.context import HOME, PageContext
from demur.app.console.review_pages import claimant
from demur.app.console.routing import Admin, Reviewer, page_router
from demur.app.errors import NotFoundError
from demur.app.formatting import counted, figure
from demur.app.registry import claims, queues, reviews
from demur.app.registry.names import split_reference
from demur.app.registry.queues import PENDING, REVIEWED
from demur.app.schemas.reviews import QueueChange, QueueState, ReviewPage

router = page_router()

_PAGE_ROWS = 25  # few, since each row may be a signal that has to be drawn
_MOST_OFFSET = 10**9  # fits the registry's 32-bit integers
_LABELS = {
    "enabled": "Queue",
    "max_rows": "Most rows waiting",
    "max_mb": "Most megabytes",
    "retention_days": "Days a row is kept",
}


@router.get("/models/{model}/queue")
def queue_page(
    ctx: Reviewer,
    model: str,
    status: Literal["pending", "reviewed"] = "pending",
    offset: Annotated[int, Query(ge=0, le=_MOST_OFFSET)] = 0,
    search: str = "",
) -> Response:
    """List a page of the rows with this status, or of those that a search finds.

    A review's id leads straight to it. If only rows of the other status match, those are listed.
    """
    name, _ = split_reference(model)
    database = ctx.service.database
    search = search.strip()
    if search and _is_review_id(ctx, search.lower()):
        return ctx.redirect(f"{HOME}/reviews/{search.lower()}")

    def fetch_page(of_status: str, start: int) -> ReviewPage:
        """Return the page of matching rows that begins at `start`."""
        stored = reviews.page(database, name, of_status, _PAGE_ROWS, start, search)
        return ReviewPage.model_validate(stored)

    page = fetch_page(status, offset)
    queue = QueueState.model_validate(queues.state(database, name))
    listed_status: str = status
    totals = {PENDING: queue.pending, REVIEWED: queue.reviewed}
    if search:
        other_status = REVIEWED if status == PENDING else PENDING
        other_page = fetch_page(other_status, 0)
        totals = {status: page.total, other_status: other_page.total}
        if other_page.total and not page.total:
            listed_status = other_status
            page = other_page
            offset = 0
    return ctx.render(
        "queue.html",
        model=model,
        queue=queue,
        status=listed_status,
        totals=totals,
        search=search,
        page=page,
        offset=offset,
        page_rows=_PAGE_ROWS,
        labels=_LABELS,
        holders=claims.held_by_others(database, claimant(ctx)),
    )


def _is_review_id(ctx: PageContext, text: str) -> bool:
    """Return whether `text` is the id of a review, even of one whose row has been erased."""
    try:
        reviews.fetch(ctx.service.database, text, content=False)
    except NotFoundError:
        return False
    return True


@router.post("/models/{model}/queue")
def change_queue(ctx: Admin, model: str) -> Response:
    """Save the queue's settings, but ask first if a shorter retention time would erase rows."""
    queue_url = f"{HOME}/models/{model}/queue"
    with ctx.catch_errors():
        changes = ctx.form_as(QueueChange, _LABELS).changes()
        days = changes.get("retention_days")
        if days and not ctx.text("confirmed"):
            erased = queues.erased_by(ctx.service.database, model, days)
            if erased:
                return _confirm_erasing(ctx, days, erased, queue_url)
        queues.configure(ctx.service.database, model, ctx.author, **changes)
        ctx.service.refresh_cache()
        state = "on" if model in ctx.service.cache.queues else "off"
        return ctx.redirect(queue_url, f"Saved. The queue is {state}.")
    return queue_page(ctx, model)


def _confirm_erasing(ctx: PageContext, days: float, erased: dict[str, int], back: str) -> Response:
    """Ask whether to erase the rows older than `days`. `erased` counts them by status."""
    lines = [
        f"Keeping rows for {figure(days)} days erases the older ones at once: "
        f"{erased.get(PENDING, 0):,} waiting and {erased.get(REVIEWED, 0):,} reviewed.",
        "They leave the export, and cannot be brought back.",
    ]
    button = f"Erase {counted(sum(erased.values()), 'row')}"
    return ctx.confirm(f"{button}?", lines, button, back)


@router.get("/models/{model}/verdicts.csv")
def download_verdicts(
    ctx: Reviewer,
    model: str,
    min_confidence: Annotated[float, Query(ge=0, le=1)] = 0,
    details: bool = False,
) -> Response:
    """Send the reviewed rows as the API does, or show the queue with the reason why not."""
    with ctx.catch_errors():
        return export_verdicts(ctx.service, model, min_confidence, details)
    return queue_page(ctx, model, "reviewed")
