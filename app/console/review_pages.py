"""The page on which a reviewer gives a verdict, and the way from one row to the next."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Response

from demur.app.console.context import HOME, PageContext
from demur.app.console.explanation import explain_again
from demur.app.console.routing import Reviewer, page_router
from demur.app.console.template_filters import cell
from demur.app.errors import ConflictError, UnavailableError
from demur.app.registry import claims, reviews
from demur.app.registry.keys import key_hash
from demur.app.registry.queues import PENDING
from demur.app.serving import prediction_json
from demur.app.serving.verdicts import counted_records
from demur.core.data.encoding import encode_records
from demur.core.errors import DemurError, InputError
from demur.core.model import Model
from demur.core.tasks.target import Label

router = page_router()


def claimant(ctx: PageContext) -> claims.Claimant:
    return claims.Claimant(key_hash(ctx.token.encode()), ctx.author)


def _review(ctx: Reviewer, review_id: str) -> dict[str, Any]:
    return reviews.fetch(ctx.service.database, review_id)


Review = Annotated[dict[str, Any], Depends(_review)]


async def _version(ctx: Reviewer, review: Review) -> Model | None:
    """The version that rejected the row, if it is still there."""
    with suppress(DemurError):
        return (await ctx.service.cache.find(f"{review['model']}@{review['version']}")).model
    return None


ItsVersion = Annotated[Model | None, Depends(_version)]


def _reasons(review: dict[str, Any], version: Model | None) -> dict[str, Any]:
    """Why a row was rejected, or what each of a group's records says by itself."""
    with suppress(DemurError):
        if version and review.get("prediction"):
            rows = encode_records(version.schema, review.get("group_rows") or [review["row"]])
            if "group_rows" not in review:
                return {"result": explain_again(version, rows, review["prediction"])}
            decision = version.decide(rows, n_jobs=1)
            return {"alone": prediction_json.predictions(version, decision, slice(None))}
    return {}


@router.get("/reviews/{review_id}")
def review_page(ctx: Reviewer, review: Review, version: ItsVersion) -> Response:
    database, review_id, holder = ctx.service.database, review["review_id"], None
    with suppress(UnavailableError):  # a row can be read even if nothing can be written
        if review["status"] == PENDING and not claims.take(database, review_id, claimant(ctx)):
            holder = claims.held_by_others(database, claimant(ctx)).get(review_id)
    return ctx.render(
        "review.html",
        model=review["model"],
        review=review,
        version=version,
        holder=holder,
        seen=reviews.verdict_tag(review["verdict"]),
        counted=counted_records(review) if "group_rows" in review else 1,
        **{"result": None, "alone": None} | _reasons(review, version),
    )


@router.post("/reviews/{review_id}")
def judge(ctx: Reviewer, review: Review, version: ItsVersion) -> Response:
    database, review_id, seen = ctx.service.database, review["review_id"], ctx.text("seen")
    with ctx.catch_errors():
        if ctx.text("dismiss"):
            reviews.dismiss(database, review_id, seen)
            return _go_to_next(ctx, review, "The row is erased.")
        label, sure = _label(ctx, review), ctx.number("confidence", "How sure are you?")
        reviews.give_verdict(database, review_id, label, sure, ctx.author, replace=True, seen=seen)
        return _go_to_next(ctx, review, f"Verdict saved: “{cell(label)[:80]}”, {sure:.0%} sure.")
    if isinstance(ctx.error, reviews.VerdictChangedError):
        undone = "The row was not erased" if ctx.text("dismiss") else "Yours was not saved"
        ctx.error = ConflictError(f"{ctx.error} {undone}. Look at theirs first, or go on.")
    return review_page(ctx, reviews.fetch(database, review_id), version)


def _label(ctx: PageContext, review: dict[str, Any]) -> Label:
    """A class is sent by its position, since a browser may alter line breaks in its text."""
    if "row" not in review:
        raise ConflictError("This row was erased meanwhile, so your verdict was not saved.")
    classes: list[Label] = review["classes"]
    if not classes:
        return ctx.number("label", "Your value")
    by_position = {str(position): label for position, label in enumerate(classes)}
    if ctx.text("label") not in by_position:
        raise InputError("Choose a label.")
    return by_position[ctx.text("label")]


@router.get("/reviews/{review_id}/take")
def take(ctx: Reviewer, review: Review) -> Response:
    """From the queue's list, which may be out of date."""
    if claims.take(ctx.service.database, review["review_id"], claimant(ctx)):
        return ctx.redirect(f"{HOME}/reviews/{review['review_id']}")
    return _go_to_next(ctx, review, "Someone else has taken that row.")


@router.get("/reviews/{review_id}/skip")
def skip(ctx: Reviewer, review: Review) -> Response:
    return _go_to_next(ctx, review, "")


def _go_to_next(ctx: PageContext, review: dict[str, Any], notice: str) -> Response:
    following = claims.take_next(ctx.service.database, review["review_id"], claimant(ctx))
    if following is None:
        notice += " No other rows are waiting for you."
        return ctx.redirect(f"{HOME}/models/{review['model']}/queue", notice.strip())
    return ctx.redirect(f"{HOME}/reviews/{following}", notice and f"{notice} Here is the next row.")
