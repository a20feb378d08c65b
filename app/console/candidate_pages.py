"""The Monitor page's forms that make a candidate for the live version, and try it as a shadow."""

from fastapi import Response

from demur.app.api.models import delete_shadow, set_shadow
from demur.app.api.policy_changes import calibrate
from demur.app.console.context import PageContext
from demur.app.console.monitor_pages import monitor_page, monitor_url
from demur.app.console.routing import Admin, LoadedModelDep, page_router
from demur.app.errors import LogOffError
from demur.app.formatting import error_style, percent
from demur.app.registry.names import split_reference, version_number
from demur.app.registry.versions import Edit
from demur.app.schemas.models import ChangedModel
from demur.app.schemas.policy import Calibration
from demur.app.schemas.versions import VersionChoice
from demur.core.errors import InputError

router = page_router()


@router.post("/models/{model}/recalibrate")
def recalibrate(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Make a version by calibrating on the log, and move the URL's alias if the form says so."""
    with ctx.catch_errors():
        _, selector = split_reference(model)
        activate = bool(ctx.text("live")) and version_number(selector) is None
        edit = Edit(ctx.author, "", selector, activate, merge_repeat=True)
        changed = calibrate(loaded.name, _calibration(ctx), edit, ctx.service)
        if changed.version == loaded.number:
            notice = "The log's latest rows call for no change, so no version was made."
            return ctx.redirect(monitor_url(model), notice, is_warning=True)
        notice = _describe_candidate(changed, selector if activate else None)
        return ctx.redirect(monitor_url(model), notice)
    return monitor_page(ctx, model, loaded)


def _calibration(ctx: PageContext) -> Calibration:
    """Return the request that the form stands for. With no dial, it restores the promise."""
    if ctx.text("goal") != "dial":
        return Calibration(from_log=True)
    value = ctx.number("percent", "Percent")
    if not 0 <= value < 100:
        raise InputError("“Percent” must be at least 0, and under 100.")
    dial = "max_error" if ctx.text("dial") == "max_error" else "reject_rate"
    return Calibration.model_validate({"from_log": True, dial: round(value / 100, 9)})


def _describe_candidate(changed: ChangedModel, alias: str | None) -> str:
    """Say what to expect of a new version. `alias` is the one that moved to it, if any did."""
    sentences = [f"Version {changed.version} is {alias or 'not live yet'}."]
    if changed.quality:
        error = error_style(changed.task)
        sentences.append(
            f"Expect it to reject {percent(changed.quality.reject_rate)} of the rows, and an "
            f"{error.name} of {error.show(changed.quality.accepted_error)} among the rest."
        )
    if changed.certificate_voided:
        sentences.append("It has no certificate.")
    if alias is None:
        sentences.append("Try it as a shadow, or promote it.")
    return " ".join(sentences)


@router.post("/models/{model}/shadow")
def change_shadow(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Start a shadow with the form's version, or stop the shadow. With the log off, ask first."""
    with ctx.catch_errors():
        if ctx.text("off"):
            delete_shadow(loaded.name, ctx.author, ctx.service)
            return ctx.redirect(monitor_url(model), "The shadow is off.")
        choice = ctx.form_as(VersionChoice, {"version": "Candidate"})
        try:
            set_shadow(loaded.name, choice, ctx.author, ctx.service, bool(ctx.text("confirmed")))
        except LogOffError:
            return _confirm_without_log(ctx, model)
        notice = f"Version {choice.version} now scores in the shadow."
        return ctx.redirect(monitor_url(model), notice)
    return monitor_page(ctx, model, loaded)


def _confirm_without_log(ctx: PageContext, model: str) -> Response:
    """Ask whether to start a shadow that no outcome can judge."""
    lines = [
        "Outcomes are matched to logged decisions, so nothing could show which version is better. "
        "Cancel, and switch the log on first.",
        "Without it, a shadow only counts how often the two agree.",
    ]
    title = "The shadow cannot be judged while the log is off"
    return ctx.confirm(title, lines, "Count agreement only", monitor_url(model) + "#log")
