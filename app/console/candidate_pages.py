"""The Monitor page's forms that make a candidate for the live version, and try it as a shadow."""

from fastapi import Response

from demur.app.api.models import delete_shadow, set_shadow
from demur.app.console.context import PageContext
from demur.app.console.monitor_pages import monitor_page, monitor_url
from demur.app.console.routing import Admin, LoadedModelDep, page_router
from demur.app.errors import LogOffError
from demur.app.schemas.versions import VersionChoice

router = page_router()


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
