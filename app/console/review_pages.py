"""The review queue, and the page on which a reviewer gives a verdict."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Response

from demur.app.api.reviews import QueueChange, export_verdicts
from demur.app.console.context import HOME, PageContext
from demur.app.console.explanation import explain_row
from demur.app.console.routing import Admin, Reviewer, page_router
from demur.app.registry import queues, reviews
from demur.app.registry.names import split_reference
from demur.core.data.encoding import encode_records
from demur.core.data.target import Label
from demur.core.errors import DemurError, InputError

router = page_router()

_PAGE = 25


@router.get("/models/{model}/queue")
def queue_page(
    ctx: Reviewer,
    model: str,
    status: Literal["pending", "reviewed"] = "pending",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    name, database = split_reference(model)[0], ctx.service.database
    queue, found = queues.state(database, name), reviews.page(database, name, status, _PAGE, offset)
    return ctx.render(
        "queue.html", model=model, queue=queue, status=status, offset=offset, size=_PAGE, **found
    )


@router.post("/models/{model}/queue")
def change_queue(ctx: Admin, model: str) -> Response:
    with ctx.catch_errors():
        changes = ctx.fields(QueueChange).model_dump(exclude_none=True)
        queues.configure(ctx.service.database, model, ctx.author, **changes)
        ctx.service.refresh_cache()
        state = "on" if model in ctx.service.cache.queues else "off"
        return ctx.redirect(f"{HOME}/models/{model}/queue", f"Saved. The queue is {state}.")
    return queue_page(ctx, model)


@router.get("/models/{model}/verdicts.csv")
def download_verdicts(ctx: Reviewer, model: str) -> Response:
    return export_verdicts(ctx.service, model)


def _review(ctx: Reviewer, review_id: str) -> dict[str, Any]:
    return reviews.fetch(ctx.service.database, review_id)


Review = Annotated[dict[str, Any], Depends(_review)]


async def _reasons(ctx: Reviewer, review: Review) -> dict[str, Any] | None:
    """From the version that rejected the row, if it is still there. No remote is asked again."""
    with suppress(DemurError):
        if "row" in review and not review.get("audit"):
            model = (await ctx.service.cache.find(f"{review['model']}@{review['version']}")).model
            row = encode_records(model.schema, [review["row"]])
            return await ctx.service.off_loop(explain_row, model, row, None)
    return None


Reasons = Annotated[dict[str, Any] | None, Depends(_reasons)]


@router.get("/reviews/{review_id}")
def review_page(ctx: Reviewer, review: Review, reasons: Reasons) -> Response:
    return ctx.render("review.html", model=review["model"], review=review, result=reasons)


@router.post("/reviews/{review_id}")
def judge(ctx: Reviewer, review: Review, reasons: Reasons) -> Response:
    database, review_id = ctx.service.database, review["review_id"]
    with ctx.catch_errors():
        if ctx.text("dismiss"):
            reviews.dismiss(database, review_id)
            return _go_to_next(ctx, review, "The row is erased.")
        label, sure = _label(ctx, review), ctx.number("confidence")
        replace = bool(ctx.text("replace"))
        reviews.give_verdict(database, review_id, label, sure, ctx.author, replace)
        return _go_to_next(ctx, review, "Verdict saved.")
    return review_page(ctx, reviews.fetch(database, review_id), reasons)


def _label(ctx: PageContext, review: dict[str, Any]) -> Label:
    """A class is sent by its position, since a browser may alter line breaks in its text."""
    classes: list[Label] = review.get("classes", [])
    if not classes:
        return ctx.number("label")
    by_position = {str(position): label for position, label in enumerate(classes)}
    if ctx.text("label") not in by_position:
        raise InputError("Choose a label.")
    return by_position[ctx.text("label")]


@router.get("/reviews/{review_id}/skip")
def skip(ctx: Reviewer, review: Review) -> Response:
    return _go_to_next(ctx, review, "")


def _go_to_next(ctx: PageContext, review: dict[str, Any], notice: str) -> Response:
    following = reviews.following(ctx.service.database, review["review_id"])
    if following is None:
        notice += " No other rows are waiting."
        return ctx.redirect(f"{HOME}/models/{review['model']}/queue", notice.strip())
    return ctx.redirect(f"{HOME}/reviews/{following}", notice and f"{notice} Here is the next row.")
