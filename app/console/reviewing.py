"""The review queue, and the page on which a reviewer gives a verdict."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Response
from pydantic import ValidationError

from demur.app.api.reviews import QueueChange, export_verdicts
from demur.app.console.reasons import examine
from demur.app.console.routing import Admin, Reviewer, pages
from demur.app.console.visit import HOME, Visit
from demur.app.registry import queues, reviews
from demur.app.registry.names import split_reference
from demur.core.data.encoding import encode_records
from demur.core.data.target import Label
from demur.core.errors import DemurError, InputError

router = pages()

_PAGE = 25


@router.get("/models/{model}/queue")
def queue_page(
    visit: Reviewer,
    model: str,
    status: Literal["pending", "reviewed"] = "pending",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    name, database = split_reference(model)[0], visit.service.database
    queue, found = queues.state(database, name), reviews.page(database, name, status, _PAGE, offset)
    return visit.page(
        "queue.html", model=model, queue=queue, status=status, offset=offset, size=_PAGE, **found
    )


@router.post("/models/{model}/queue")
def change_queue(visit: Admin, model: str) -> Response:
    with visit.attempt():
        given = {name: visit.text(name) for name in QueueChange.model_fields if name in visit.form}
        try:
            changes = QueueChange.model_validate(given, strict=False).model_dump(exclude_none=True)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]}: {first['msg']}.") from None
        queues.configure(visit.service.database, model, visit.author, **changes)
        visit.service.announce()
        state = "on" if model in visit.service.catalog.queues else "off"
        return visit.done(f"{HOME}/models/{model}/queue", f"Saved. The queue is {state}.")
    return queue_page(visit, model)


@router.get("/models/{model}/verdicts.csv")
def download_verdicts(visit: Reviewer, model: str) -> Response:
    return export_verdicts(visit.service, model)


def _review(visit: Reviewer, review_id: str) -> dict[str, Any]:
    return reviews.fetch(visit.service.database, review_id)


Review = Annotated[dict[str, Any], Depends(_review)]


async def _reasons(visit: Reviewer, review: Review) -> dict[str, Any] | None:
    """From the version that rejected the row, if it is still there. No remote is asked again."""
    with suppress(DemurError):
        if "row" in review:
            model = (
                await visit.service.catalog.find(f"{review['model']}@{review['version']}")
            ).model
            row = encode_records(model.schema, [review["row"]])
            return await visit.service.off_loop(examine, model, row, None)
    return None


Reasons = Annotated[dict[str, Any] | None, Depends(_reasons)]


@router.get("/reviews/{review_id}")
def review_page(visit: Reviewer, review: Review, reasons: Reasons) -> Response:
    return visit.page("review.html", model=review["model"], review=review, result=reasons)


@router.post("/reviews/{review_id}")
def judge(visit: Reviewer, review: Review, reasons: Reasons) -> Response:
    database, review_id = visit.service.database, review["review_id"]
    with visit.attempt():
        if visit.text("dismiss"):
            reviews.dismiss(database, review_id)
            return _onwards(visit, review, "The row is erased.")
        label, sure = _label(visit, review), visit.number("confidence")
        replace = bool(visit.text("replace"))
        reviews.give_verdict(database, review_id, label, sure, visit.author, replace)
        return _onwards(visit, review, "Verdict saved.")
    return review_page(visit, reviews.fetch(database, review_id), reasons)


def _label(visit: Visit, review: dict[str, Any]) -> Label:
    """A class is sent by its position, since a browser may alter line breaks in its text."""
    classes: list[Label] = review.get("classes", [])
    if not classes:
        return visit.number("label")
    by_position = {str(position): label for position, label in enumerate(classes)}
    if visit.text("label") not in by_position:
        raise InputError("Choose a label.")
    return by_position[visit.text("label")]


@router.get("/reviews/{review_id}/skip")
def skip(visit: Reviewer, review: Review) -> Response:
    return _onwards(visit, review, "")


def _onwards(visit: Visit, review: dict[str, Any], notice: str) -> Response:
    following = reviews.following(visit.service.database, review["review_id"])
    if following is None:
        notice += " No other rows are waiting."
        return visit.done(f"{HOME}/models/{review['model']}/queue", notice.strip())
    return visit.done(f"{HOME}/reviews/{following}", notice and f"{notice} Here is the next row.")
