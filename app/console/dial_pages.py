"""The risk-coverage curve, and applying a point on it."""

from weakref import WeakKeyDictionary

from fastapi import Response

from demur.app.console import drawing
from demur.app.console.context import HOME, PageContext
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.errors import ConflictError
from demur.app.registry.names import split_reference, version_number
from demur.app.registry.versions import Edit
from demur.core.analysis.curves import RiskPoint, risk_coverage
from demur.core.model import Model

router = page_router()

_curves: WeakKeyDictionary[Model, list[RiskPoint]] = WeakKeyDictionary()


def _points(model: Model) -> list[RiskPoint]:
    """One for each percent, up to 60 or a little past where the dial stands."""
    if model not in _curves:
        last = min(99, max(60, round(100 * (model.reject_rate or 0)) + 10))
        _curves[model] = risk_coverage(model, [step / 100 for step in range(last + 1)])
    return _curves[model]


@router.get("/models/{model}/dial")
def dial_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    shown, curve, start = loaded.model, None, 0
    if (stored := shown.row_rule.reference) is not None:
        # On the curve's own rows: the model's expected quality may come from others.
        quality = shown.predictor.measure(shown.row_rule, stored.cases(shown.policy.order))
        now, points = RiskPoint(0, quality.reject_rate, quality.accepted_error), _points(shown)
        curve = drawing.curve(points, now, shown.target.regression)
        rate = now.reject_rate if shown.reject_rate is None else shown.reject_rate
        start = min(round(100 * rate), len(points) - 1)
    base = split_reference(model)[1]
    alias = None if version_number(base) else base
    return ctx.render(
        "dial.html", model=model, loaded=loaded, curve=curve, start=start, alias=alias
    )


def _was_just_applied(ctx: PageContext, name: str, edit: Edit) -> bool:
    newest = ctx.service.registry.history(name)["versions"][0]
    return (newest["author"], newest["change"], newest["alias"]) == edit[:3]


@router.post("/models/{model}/dial")
def apply_dial(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    with ctx.catch_errors():
        rate = ctx.number("percent", "Reject rate") / 100

        def turn(base: Model) -> Model:
            if base.digest != ctx.text("digest"):
                if base.reject_rate == rate and _was_just_applied(ctx, loaded.name, edit):
                    return base
                raise ConflictError(
                    "The model has changed since that curve was drawn, so nothing was applied. "
                    "This is its curve now."
                )
            return base.calibrate(reject_rate=rate)

        base = split_reference(model)[1]
        edit = Edit(ctx.author, f"calibrated: reject_rate={rate:g}", base, merge_repeat=True)
        made = ctx.service.change(loaded.name, edit, turn)
        shown = f"{loaded.name}@{made.version}" if version_number(base) else model
        state = "is not live" if version_number(base) else f"is {base}"
        notice = f"Version {made.version} {state}, and aims for a reject rate of {100 * rate:g}%."
        notice += " It has no certificate." * made.certificate_voided
        return ctx.redirect(f"{HOME}/models/{shown}/dial", notice)
    return dial_page(ctx, model, loaded)
