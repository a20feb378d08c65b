"""The review queue: its list, its settings and its export."""

from typing import Annotated, Literal

from fastapi import Query, Response

from demur.app.api.reviews import export_verdicts
from demur.app.console.context import HOME, PageContext
from demur.app.console.review_pages import claimant
from demur.app.console.routing import Admin, Reviewer, page_router
from demur.app.console.template_filters import counted
from demur.app.errors import NotFoundError
from demur.app.formatting import figure
from demur.app.registry import claims, queues, reviews
from demur.app.registry.names import split_reference
from demur.app.registry.queues import PENDING, REVIEWED
from demur.app.schemas.reviews import QueueChange

router = page_router()

_PAGE = 25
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
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    search: str = "",
) -> Response:
    name, database, search = split_reference(model)[0], ctx.service.database, search.strip()
    if search and _is_review(ctx, search.lower()):  # even one whose row is no longer kept
        return ctx.redirect(f"{HOME}/reviews/{search.lower()}")
    pages = {
        one: reviews.page(database, name, one, _PAGE, offset * (one == status), search)
        for one in ((PENDING, REVIEWED) if search else (status,))
    }
    queue = queues.state(database, name)
    totals = {one: pages[one]["total"] if search else queue[one] for one in (PENDING, REVIEWED)}
    shown = max(pages, key=lambda one: (totals[one] > 0, one == status))
    return ctx.render(
        "queue.html",
        model=model,
        queue=queue,
        status=shown,
        totals=totals,
        search=search,
        offset=offset * (shown == status),
        size=_PAGE,
        labels=_LABELS,
        held=claims.held_by_others(database, claimant(ctx)),
        **pages[shown],
    )


def _is_review(ctx: PageContext, text: str) -> bool:
    try:
        return bool(reviews.fetch(ctx.service.database, text, content=False))
    except NotFoundError:
        return False


@router.post("/models/{model}/queue")
def change_queue(ctx: Admin, model: str) -> Response:
    database, here = ctx.service.database, f"{HOME}/models/{model}/queue"
    with ctx.catch_errors():
        changes = ctx.fields(QueueChange, _LABELS).changes()
        days = None if ctx.text("confirmed") else changes.get("retention_days")
        if days and (erased := queues.erased_by(database, model, days)):
            lines = [
                f"Keeping rows for {figure(days)} days erases the older ones at once: "
                f"{erased.get(PENDING, 0):,} waiting and {erased.get(REVIEWED, 0):,} reviewed.",
                "They leave the export, and cannot be brought back.",
            ]
            erase = f"Erase {counted(sum(erased.values()), 'row')}"
            return ctx.confirm(f"{erase}?", lines, erase, here)
        queues.configure(database, model, ctx.author, **changes)
        ctx.service.refresh_cache()
        state = "on" if model in ctx.service.cache.queues else "off"
        return ctx.redirect(here, f"Saved. The queue is {state}.")
    return queue_page(ctx, model)


@router.get("/models/{model}/verdicts.csv")
def download_verdicts(
    ctx: Reviewer,
    model: str,
    min_confidence: Annotated[float, Query(ge=0, le=1)] = 0,
    details: bool = False,
) -> Response:
    with ctx.catch_errors():
        return export_verdicts(ctx.service, model, min_confidence, details)
    return queue_page(ctx, model, "reviewed")
