"""The Monitor page: each rule's promise, drift and the shadow, over time."""

from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import Query, Response

from demur.app.console.context import HOME
from demur.app.console.drawing import Timeline
from demur.app.console.log_warnings import log_warnings
from demur.app.console.monitor_charts import drift_chart, notable_classes, rule_charts
from demur.app.console.routing import LoadedModelDep, SignedIn, page_router
from demur.app.errors import NotFoundError
from demur.app.formatting import error_style
from demur.app.registry import decision_logs, outcome_uploads
from demur.app.registry.names import SHADOW
from demur.app.schemas.decisions import LogState, OutcomeUpload
from demur.app.schemas.monitor import MonitorReport, RuleReport
from demur.app.serving import monitor, shadow, wording
from demur.core.model import Model

router = page_router()

_LISTED_CLASSES = 6  # in a rule's table; the rest are a click away
_LISTED_UPLOADS = 10  # on a page
_MOST_SKIPPED = 10**9  # fits the registry's 32-bit integers
LOG_LABELS = {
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
    abridged: RuleReport  # with the misses of a few classes only
    charts: list[Timeline]


@router.get("/models/{model}/monitor")
def monitor_page(
    ctx: SignedIn,
    model: str,
    loaded: LoadedModelDep,
    skip: Annotated[int, Query(ge=0, le=_MOST_SKIPPED)] = 0,
) -> Response:
    """Show the monitor's report on a version and its shadow, and the forms that the key may use.

    The list of uploads of outcomes leaves out the `skip` newest.
    """
    service = ctx.service
    service.flush_counts()
    report = monitor.report(service.database, loaded)
    shadow_number = service.cache.aliases.get((loaded.name, SHADOW))
    comparison = None
    if shadow_number:
        with suppress(NotFoundError):  # it has scored none of this version's rows
            comparison = shadow.results(service.database, loaded, shadow_number)
    log = None
    warnings: list[str] = []
    if ctx.may("admin"):
        log = LogState.model_validate(decision_logs.state(service.database, loaded.name))
        warnings += log_warnings(service.database, loaded, log, has_shadow=bool(shadow_number))
    uploads = []
    if ctx.may("review"):  # one more than is listed shows whether there are older ones
        uploads = outcome_uploads.latest(service.database, loaded.name, _LISTED_UPLOADS + 1, skip)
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
        log_warnings=warnings,
        uploads=[OutcomeUpload.model_validate(upload) for upload in uploads[:_LISTED_UPLOADS]],
        newer_skip=max(0, skip - _LISTED_UPLOADS) if skip else None,
        older_skip=skip + _LISTED_UPLOADS if len(uploads) > _LISTED_UPLOADS else None,
        wording=wording,
        labels=LOG_LABELS,
    )


def _rules_to_show(model: Model, report: MonitorReport) -> list[_MonitoredRule]:
    """Return each rule that has made decisions, or the report's own rule if none has."""
    rules = []
    for name, rule_report in report.rules.items():
        if name == report.rule or rule_report.reject_rate.rows or rule_report.decisions.logged:
            unit = model.rule_named(name).unit
            charts = rule_charts(rule_report, unit, error_style(report.task))
            rules.append(_MonitoredRule(name, unit, rule_report, _abridged(rule_report), charts))
    return rules


def _abridged(report: RuleReport) -> RuleReport:
    """Return a rule's report with the misses of every certified class, and of the most missed."""
    misses = {
        label: report.misses[label]
        for rank, label in enumerate(notable_classes(report.misses))
        if rank < _LISTED_CLASSES or report.misses[label].promised
    }
    return report.model_copy(update={"misses": misses})


def monitor_url(model: str) -> str:
    """Return the path of the Monitor page for a reference such as credit or credit@3."""
    return f"{HOME}/models/{model}/monitor"
