"""The page on which a reviewer gives a verdict, and the way from one row to the next."""

from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import Depends, Response

from demur.app.console.context import HOME, PageContext
from demur.app.console.explanation import Explanation, explain_again
from demur.app.console.routing import Reviewer, page_router
from demur.app.console.template_filters import cell
from demur.app.errors import ConflictError, UnavailableError
from demur.app.formatting import figure
from demur.app.registry import claims, reviews
from demur.app.registry.keys import key_hash
from demur.app.registry.queues import PENDING
from demur.app.schemas.predictions import Prediction
from demur.app.schemas.reviews import Review
from demur.app.serving import prediction_json
from demur.app.serving.verdicts import counted_records
from demur.core.data.encoding import encode_records
from demur.core.errors import DemurError, InputError
from demur.core.model import Model
from demur.core.tasks.target import Label, Target

router = page_router()

_LABEL_CHARACTERS = 80  # of a label in a notice, which must leave room for the rest
_PLAUSIBLE_SPREADS = 6  # from the training mean; a value beyond is more often a slip than true


class _LabelChoice(NamedTuple):
    """A class that a reviewer can choose."""

    position: str  # among the model's classes, which is what the form sends
    label: Label
    probability: float


def claimant(ctx: PageContext) -> claims.Claimant:
    """Return who holds the rows that this request opens. Each sign-in counts as one reviewer."""
    return claims.Claimant(key_hash(ctx.token.encode()), ctx.author)


def _fetch_review(ctx: Reviewer, review_id: str) -> Review:
    """Return the review with this id, as it stands in the registry."""
    return Review.model_validate(reviews.fetch(ctx.service.database, review_id))


ReviewDep = Annotated[Review, Depends(_fetch_review)]


async def _deciding_version(ctx: Reviewer, review: ReviewDep) -> Model | None:
    """Return the version that decided the row, or None if it cannot be loaded."""
    try:
        loaded = await ctx.service.cache.find(f"{review.model}@{review.version}")
    except DemurError:
        return None
    return loaded.model


VersionDep = Annotated[Model | None, Depends(_deciding_version)]


@router.get("/reviews/{review_id}")
def review_page(ctx: Reviewer, review: ReviewDep, version: VersionDep) -> Response:
    """Show a queued row or group, with the model's reasons and the form for a verdict."""
    holder = _claim(ctx, review)
    explanation: Explanation | None = None
    record_predictions: list[Prediction] = []
    if version and review.prediction:  # an audit has no prediction to show
        with suppress(DemurError):  # a verdict can be given without the reasons
            if review.group_rows is None:
                row = encode_records(version.schema, [review.row])
                explanation = explain_again(version, row, review.prediction)
            else:
                record_predictions = _decide_each_record(version, review)
    return ctx.render(
        "review.html",
        model=review.model,
        review=review,
        version=version,
        holder=holder,
        verdict_tag=reviews.verdict_tag(review.verdict.to_json() if review.verdict else None),
        counted_records=counted_records(review.to_json()) if review.group_rows else 1,
        explanation=explanation,
        record_predictions=record_predictions,
        choices=_label_choices(review),
        chosen=ctx.typed("label", _label_as_sent(review)),
    )


def _label_choices(review: Review) -> list[_LabelChoice]:
    """Return the classes in the model's order. An audit's have no probabilities."""
    classes = review.classes or []
    probabilities = review.prediction.probabilities if review.prediction else None
    shares = list(probabilities.values()) if probabilities else [None] * len(classes)
    return [
        _LabelChoice(str(position), label, share or 0)
        for position, (label, share) in enumerate(zip(classes, shares, strict=True))
    ]


def _label_as_sent(review: Review) -> str:
    """Return the label of a review's verdict as the form would send it, or "" if it has none."""
    if review.verdict is None:
        return ""
    if review.classes:
        return str(review.classes.index(review.verdict.label))
    return cell(review.verdict.label)


def _claim(ctx: PageContext, review: Review) -> str | None:
    """Claim a pending row for this reviewer. If another has it open, return that one's name."""
    database = ctx.service.database
    with suppress(UnavailableError):  # a row can be read even if nothing can be written
        if review.status == PENDING and not claims.take(database, review.review_id, claimant(ctx)):
            return claims.held_by_others(database, claimant(ctx)).get(review.review_id)
    return None


def _decide_each_record(version: Model, review: Review) -> list[Prediction]:
    """Return what the model says of each of a queued group's records by itself."""
    decision = version.decide(encode_records(version.schema, review.group_rows or []), n_jobs=1)
    predictions = prediction_json.predictions(version, decision, slice(None))
    return [Prediction(**prediction) for prediction in predictions]


@router.post("/reviews/{review_id}")
def judge(ctx: Reviewer, review: ReviewDep, version: VersionDep) -> Response:
    """Save a verdict or erase the row, and go on. Neither is done over a verdict not yet seen."""
    database = ctx.service.database
    verdict_tag = ctx.text("seen")  # of the verdict that the page showed, if any
    with ctx.catch_errors():
        if ctx.text("dismiss"):
            reviews.dismiss(database, review.review_id, verdict_tag)
            return _go_to_next(ctx, review, "The row is erased.")
        label = _read_label(ctx, review)
        confidence = ctx.number("confidence", "How sure are you?")
        if version and _is_implausible(label, version.target) and not ctx.text("confirmed"):
            return _confirm_value(ctx, review, label, version.target)
        reviews.give_verdict(
            database,
            review.review_id,
            label,
            confidence,
            ctx.author,
            replace=True,
            shown_tag=verdict_tag,
        )
        notice = f"Verdict saved: “{cell(label)[:_LABEL_CHARACTERS]}”, {confidence:.0%} sure."
        return _go_to_next(ctx, review, notice)
    # Only an error leads here. `catch_errors` has put it in `ctx.error`, for the page to show.
    if isinstance(ctx.error, reviews.VerdictChangedError):
        consequence = "The row was not erased" if ctx.text("dismiss") else "Yours was not saved"
        ctx.error = ConflictError(f"{ctx.error} {consequence}. Look at theirs first, or go on.")
    return review_page(ctx, _fetch_review(ctx, review.review_id), version)


def _read_label(ctx: PageContext, review: Review) -> Label:
    """Return the class that the form chose, or for regression the number that was typed.

    A class is sent by its position, since a browser may alter line breaks in its text.
    """
    if review.row is None:
        raise ConflictError("This row was erased meanwhile, so your verdict was not saved.")
    if not review.classes:
        return ctx.number("label", "Your value")
    by_position = {str(position): label for position, label in enumerate(review.classes)}
    if ctx.text("label") not in by_position:
        raise InputError("Choose a label.")
    return by_position[ctx.text("label")]


def _is_implausible(label: Label, target: Target) -> bool:
    """Return whether a regression's value lies far from those that it was trained on."""
    if target.classes:
        return False
    value = float(label)
    least, most = target.range
    return (
        abs(value - target.mean) > _PLAUSIBLE_SPREADS * target.spread or not least <= value <= most
    )


def _confirm_value(ctx: PageContext, review: Review, value: Label, target: Target) -> Response:
    """Ask whether a value is meant, since one slip can outweigh all other verdicts."""
    written = f"{value:,.15g}"
    lines = [
        "That is unlike the values that the model was trained on, which were "
        f"{figure(target.mean)} on average, give or take {figure(target.spread)}.",
        "Check its digits and its unit. Nothing is saved yet.",
    ]
    back = f"{HOME}/reviews/{review.review_id}"
    return ctx.confirm(f"Is the value really {written}?", lines, "Yes, save it", back)


@router.get("/reviews/{review_id}/take")
def take(ctx: Reviewer, review: ReviewDep) -> Response:
    """Open a row from the queue's list, or the next one if somebody has taken it meanwhile."""
    if claims.take(ctx.service.database, review.review_id, claimant(ctx)):
        return ctx.redirect(f"{HOME}/reviews/{review.review_id}")
    return _go_to_next(ctx, review, "Someone else has taken that row.")


@router.get("/reviews/{review_id}/skip")
def skip(ctx: Reviewer, review: ReviewDep) -> Response:
    """Go on to the next row without a verdict."""
    return _go_to_next(ctx, review, "")


def _go_to_next(ctx: PageContext, review: Review, notice: str) -> Response:
    """Claim the next free row and redirect to it, or to the queue if there is none."""
    next_id = claims.take_next(ctx.service.database, review.review_id, claimant(ctx))
    if next_id is None:
        notice += " No other rows are waiting for you."
        return ctx.redirect(f"{HOME}/models/{review.model}/queue", notice.strip())
    if notice:
        notice += " Here is the next row."
    return ctx.redirect(f"{HOME}/reviews/{next_id}", notice)
