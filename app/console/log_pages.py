"""The Monitor page's forms for the decision log: its settings, its outcomes and its export."""

from fastapi import Response

from demur.app.api.decisions import export_log
from demur.app.api.outcome_requests import outcomes_in_table, scope_of
from demur.app.console import file_options
from demur.app.console.context import PageContext
from demur.app.console.monitor_pages import LOG_LABELS, monitor_page, monitor_url
from demur.app.console.routing import Admin, LoadedModelDep, Reviewer, page_router
from demur.app.errors import NotFoundError
from demur.app.formatting import counted, figure
from demur.app.registry import decision_logs, outcome_uploads, outcomes
from demur.app.schemas.decisions import LogChange, OutcomeOptions, RecordedOutcomes
from demur.app.serving.wording import outcome_summary
from demur.core.data.cells import quoted

router = page_router()

_NAMED_KEYS = 3  # unknown or ambiguous ones, which is enough to see what is wrong with them
_SCOPE_LABELS = {
    "caller": "Asked by the key",
    "version": "Decided by version",
    "unit": "Keys name",
    "decided_after": "Decided from",
    "decided_before": "Decided before",
}


@router.post("/models/{model}/log")
def change_log(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Save the log's settings, but ask first if a shorter retention time would erase decisions."""
    with ctx.catch_errors():
        changes = ctx.form_as(LogChange, LOG_LABELS).changes()
        days = changes.get("retention_days")
        if days and not ctx.text("confirmed"):
            erased = decision_logs.erased_by(ctx.service.database, loaded.name, days)
            if erased:
                return _confirm_erasing(ctx, model, days, erased)
        decision_logs.configure(ctx.service.database, loaded.name, ctx.author, **changes)
        ctx.service.refresh_cache()
        state = "on" if decision_logs.state(ctx.service.database, loaded.name)["enabled"] else "off"
        return ctx.redirect(
            monitor_url(model), f"The log's settings are saved. The log is {state}."
        )
    return monitor_page(ctx, model, loaded)


def _confirm_erasing(ctx: PageContext, model: str, days: float, erased: int) -> Response:
    """Ask whether to erase the decisions that are older than `days`. `erased` counts them."""
    warning = (
        f"Keeping decisions for {figure(days)} days erases the older ones at once, with "
        "their outcomes. They cannot be brought back."
    )
    button = f"Erase {counted(erased, 'decision')}"
    return ctx.confirm(f"{button}?", [warning], button, monitor_url(model))


@router.post("/models/{model}/outcomes")
def upload_outcomes(ctx: Reviewer, model: str, loaded: LoadedModelDep) -> Response:
    """Record the outcomes in the form's table, and say what became of them."""
    service = ctx.service
    with ctx.catch_errors():
        content, file_name = ctx.file()
        labels = {name: _SCOPE_LABELS[name] for name in ctx.filled_in(_SCOPE_LABELS)}
        scope = scope_of(ctx.form_as(OutcomeOptions, labels))
        options = ctx.filled_in(["target", *file_options.FOR_TABLES])
        with file_options.advice_as_on_page():
            new_outcomes = outcomes_in_table(service, loaded.name, content, options)
        source = outcome_uploads.Source(ctx.author, file_name)
        counts = RecordedOutcomes.model_validate(
            outcomes.record(service.database, loaded.name, new_outcomes, source, scope)
        )
        is_warning = bool(counts.unknown or counts.ambiguous or not counts.upload_id)
        return ctx.redirect(monitor_url(model), _upload_notice(counts), is_warning=is_warning)
    return monitor_page(ctx, model, loaded)


def _upload_notice(counts: RecordedOutcomes) -> str:
    """Say what became of an upload's outcomes, with the first that were not stored."""
    sentences = [outcome_summary(counts)]
    if counts.unknown:
        named = ", ".join(map(quoted, counts.unknown_ids[:_NAMED_KEYS]))
        sentences.append(f"The log has no decision for the likes of {named}.")
    if counts.ambiguous:
        named = ", ".join(map(quoted, counts.ambiguous_keys[:_NAMED_KEYS]))
        sentences.append(
            f"The likes of {named} name several cases, so their outcomes were not stored. Send the "
            "file again, and say which you mean under “If keys are ambiguous”."
        )
    return " ".join(sentences)


@router.post("/models/{model}/outcomes/{upload_id}/withdraw")
def withdraw_outcomes(ctx: Admin, model: str, upload_id: str, loaded: LoadedModelDep) -> Response:
    """Take an upload's outcomes back, once that is confirmed."""
    if not ctx.text("confirmed"):
        lines = [
            "Each of its decisions goes back to the outcome that another upload gave it, or to "
            "none. To undo this, you need the file."
        ]
        title = f"Withdraw {ctx.text('described') or 'this upload'}?"
        return ctx.confirm(title, lines, "Withdraw it", monitor_url(model))
    with ctx.catch_errors():
        upload = outcome_uploads.withdraw(ctx.service.database, loaded.name, upload_id, ctx.author)
        notice = f"Withdrawn. That changed the outcome of {counted(upload['changed'], 'decision')}."
        return ctx.redirect(monitor_url(model), notice)
    return monitor_page(ctx, model, loaded)


@router.get("/models/{model}/labelled.csv")
def download_labelled_rows(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Send the logged rows that have an outcome as the API does, or say why there are none."""
    try:
        return export_log(loaded.name, ctx.service, labelled=True)
    except NotFoundError:
        ctx.error = NotFoundError(
            "The log holds no row that has both its values and an outcome. It keeps values only "
            "from the time that you tell it to, under “Decision log”."
        )
    return monitor_page(ctx, model, loaded)
