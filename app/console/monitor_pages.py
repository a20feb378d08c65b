"""The Monitor page: each rule's promise, drift and the shadow, over time."""

from contextlib import suppress
from typing import NamedTuple

from fastapi import Response

from demur.app.api.models import delete_shadow, set_shadow
from demur.app.console.context import HOME, PageContext
from demur.app.console.drawing import Timeline
from demur.app.console.monitor_charts import drift_chart, rule_charts
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.errors import NotFoundError
from demur.app.formatting import counted, error_style, figure
from demur.app.registry import decision_logs
from demur.app.registry.names import SHADOW
from demur.app.schemas.decisions import LogChange, LogState
from demur.app.schemas.monitor import MonitorReport, RuleReport
from demur.app.schemas.versions import VersionChoice
from demur.app.serving import monitor, shadow, wording
from demur.core.model import Model

router = page_router()

_LABELS = {
    "enabled": "Decision log",
    "key": "Key column",
    "audit_rate": "Share audited",
    "retention_days": "Days a decision is kept",
    "store_rows": "Store the rows' values",
}


class _MonitoredRule(NamedTuple):
    """One rule's part of the page."""

    name: str
    unit: str  # "row" or "group"
    report: RuleReport
    charts: list[Timeline]


@router.get("/models/{model}/monitor")
def monitor_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    """Show the monitor's report on a version and its shadow, and to an admin the log's settings."""
    service = ctx.service
    service.flush_counts()
    report = monitor.report(service.database, loaded)
    shadow_number = service.cache.aliases.get((loaded.name, SHADOW))
    comparison = None
    if shadow_number:
        with suppress(NotFoundError):  # it has scored none of this version's rows
            comparison = shadow.results(service.database, loaded, shadow_number)
    log = None
    if ctx.may("admin"):
        log = LogState.model_validate(decision_logs.state(service.database, loaded.name))
    return ctx.render(
        "monitor.html",
        model=model,
        loaded=loaded,
        report=report,
        rules=_rules_to_show(loaded.model, report),
        drift_chart=drift_chart(report),
        shadow_number=shadow_number,
        comparison=comparison,
        log=log,
        wording=wording,
        labels=_LABELS,
    )


def _rules_to_show(model: Model, report: MonitorReport) -> list[_MonitoredRule]:
    """Return each rule that has made decisions, or the report's own rule if none has."""
    rules = []
    for name, rule_report in report.rules.items():
        if name == report.rule or rule_report.reject_rate.rows or rule_report.decisions.logged:
            unit = model.rule_named(name).unit
            charts = rule_charts(rule_report, unit, error_style(report.task))
            rules.append(_MonitoredRule(name, unit, rule_report, charts))
    return rules


@router.post("/models/{model}/log")
def change_log(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Save the log's settings, but ask first if a shorter retention time would erase decisions."""
    with ctx.catch_errors():
        changes = ctx.form_as(LogChange, _LABELS).changes()
        days = changes.get("retention_days")
        if days and not ctx.text("confirmed"):
            erased = decision_logs.erased_by(ctx.service.database, loaded.name, days)
            if erased:
                return _confirm_erasing(ctx, model, days, erased)
        decision_logs.configure(ctx.service.database, loaded.name, ctx.author, **changes)
        ctx.service.refresh_cache()
        return ctx.redirect(_monitor_url(model), "The log's settings are saved.")
    return monitor_page(ctx, model, loaded)


def _confirm_erasing(ctx: PageContext, model: str, days: float, erased: int) -> Response:
    """Ask whether to erase the decisions that are older than `days`. `erased` counts them."""
    warning = (
        f"Keeping decisions for {figure(days)} days erases the older ones at once, with "
        "their outcomes. They cannot be brought back."
    )
    button = f"Erase {counted(erased, 'decision')}"
    return ctx.confirm(f"{button}?", [warning], button, _monitor_url(model))


@router.post("/models/{model}/shadow")
def change_shadow(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    """Start a shadow with the form's version, or stop the shadow."""
    with ctx.catch_errors():
        if ctx.text("off"):
            delete_shadow(loaded.name, ctx.author, ctx.service)
            return ctx.redirect(_monitor_url(model), "The shadow is off.")
        choice = ctx.form_as(VersionChoice, {"version": "Candidate"})
        set_shadow(loaded.name, choice, ctx.author, ctx.service)
        notice = f"Version {choice.version} now scores in the shadow."
        return ctx.redirect(_monitor_url(model), notice)
    return monitor_page(ctx, model, loaded)


def _monitor_url(model: str) -> str:
    """Return the path of the Monitor page for a reference such as credit or credit@3."""
    return f"{HOME}/models/{model}/monitor"
