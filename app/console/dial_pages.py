"""The risk-coverage curve, and applying a point on it."""

from weakref import WeakKeyDictionary

from fastapi import Response

from demur.app.console import drawing
from demur.app.console.context import HOME, PageContext
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.errors import ConflictError
from demur.app.formatting import error_style
from demur.app.registry.names import split_reference, version_number
from demur.app.registry.versions import Edit
from demur.app.schemas.versions import History
from demur.core.analysis.curves import RiskPoint, risk_coverage
from demur.core.deciding.rule import Rule, Rules
from demur.core.deciding.situations import SITUATIONS
from demur.core.model import Model

router = page_router()

_USUAL_LAST_PERCENT = 60  # leaves most of the slider to the rates that are of use
_PERCENT_BEYOND_DIAL = 10  # so that a dial which stands high can still be turned up
_HIGHEST_PERCENT = 99  # a reject rate must be under 1

# A model never changes, so each rule's curve is computed once and lasts while it stays loaded.
_points_by_model: WeakKeyDictionary[Model, dict[str, list[RiskPoint]]] = WeakKeyDictionary()


@router.get("/models/{model}/dial")
def dial_page(ctx: SignedIn, model: str, loaded: LoadedModelDep, situation: str = "") -> Response:
    """Show the curve with its slider at the present rate, if the version has answers to draw.

    The curve is for the rule of `situation`, or for the most cautious if the model has no such.
    """
    row_rules: Rules = {rule.name: rule for rule in loaded.model.row_rules}
    rule = row_rules.get(situation, loaded.model.row_rule)
    curve = None
    start_percent = 0
    if rule.reference is not None:
        # Measured on the curve's own rows, since the expected quality may come from others.
        quality = loaded.model.predictor.measure(rule, rule.reference.cases(rule.policy.order))
        now = RiskPoint(
            dial=0, reject_rate=quality.reject_rate, accepted_error=quality.accepted_error
        )
        points = _risk_points(loaded.model, rule)
        curve = drawing.risk_curve(points, now, error_style(loaded.model.target.task).show)
        rate = now.reject_rate if rule.reject_rate is None else rule.reject_rate
        start_percent = min(round(100 * rate), len(points) - 1)
    return ctx.render(
        "dial.html",
        model=model,
        loaded=loaded,
        rule=rule,
        curve=curve,
        stops_for_script=[stop._asdict() for stop in curve.stops] if curve else [],
        start_percent=start_percent,
        alias=_alias_in(model),
    )


@router.post("/models/{model}/dial")
def apply_dial(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Make a version with the form's reject rate, and move any alias that the URL names to it."""
    situation = ctx.text("situation")  # whose curve was shown; the rate is set for all
    query = f"?situation={situation}" if situation in SITUATIONS else ""
    with ctx.catch_errors():
        rate = ctx.number("percent", "Reject rate") / 100
        _, selector = split_reference(model)
        edit = Edit(
            author=ctx.author,
            change=f"calibrated: reject_rate={rate:g}",
            base=selector,
            merge_repeat=True,
        )

        def turn_dial(base: Model) -> Model:
            """Calibrate `base`, provided that it is the model whose curve the user saw."""
            if base.digest == ctx.text("digest"):
                return base.calibrate(reject_rate=rate)
            if base.reject_rate == rate and _made_newest_version(ctx, loaded.name, edit):
                return base  # the form was sent twice
            raise ConflictError(
                "The model has changed since that curve was drawn, so nothing was applied. "
                "This is its curve now."
            )

        changed = ctx.service.change(loaded.name, edit, turn_dial)
        alias = _alias_in(model)
        state = f"is {alias}" if alias else "is not live"
        notice = (
            f"Version {changed.version} {state}, and aims for a reject rate of {100 * rate:g}%."
        )
        if changed.certificate_voided:
            notice += " It has no certificate."
        reference = model if alias else f"{loaded.name}@{changed.version}"
        return ctx.redirect(f"{HOME}/models/{reference}/dial{query}", notice)
    return dial_page(ctx, model, loaded, situation)


def _risk_points(model: Model, rule: Rule) -> list[RiskPoint]:
    """Return what a rule's dial would do at each whole percent on the slider, from 0 up."""
    points_by_rule = _points_by_model.setdefault(model, {})
    if rule.name not in points_by_rule:
        beyond_dial = round(100 * (rule.reject_rate or 0)) + _PERCENT_BEYOND_DIAL
        last = min(_HIGHEST_PERCENT, max(_USUAL_LAST_PERCENT, beyond_dial))
        rates = [percent / 100 for percent in range(last + 1)]
        points_by_rule[rule.name] = risk_coverage(model.under(rule.name), rates)
    return points_by_rule[rule.name]


def _alias_in(reference: str) -> str | None:
    """Return the alias that a reference names ("live" for `credit`), or None for `credit@3`."""
    _, selector = split_reference(reference)
    return None if version_number(selector) else selector


def _made_newest_version(ctx: PageContext, name: str, edit: Edit) -> bool:
    """Return whether the newest version of a model came from the very same edit."""
    newest = History.model_validate(ctx.service.registry.history(name)).versions[0]
    return (newest.author, newest.change, newest.alias) == (edit.author, edit.change, edit.base)
