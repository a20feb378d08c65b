"""The Monitor page: the promise, drift and the shadow, over time."""

from contextlib import suppress
from typing import Any

from fastapi import Response

from demur.app.api.models import delete_shadow, set_shadow
from demur.app.console.context import HOME, PageContext
from demur.app.console.drawing import timeline
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.console.template_filters import counted
from demur.app.errors import NotFoundError
from demur.app.formatting import figure
from demur.app.registry import decision_logs
from demur.app.registry.names import SHADOW
from demur.app.schemas.decisions import LogChange
from demur.app.schemas.versions import VersionChoice
from demur.app.serving import monitor, shadow, wording

router = page_router()

_LABELS = {
    "enabled": "Decision log",
    "key": "Key column",
    "audit_rate": "Share audited",
    "retention_days": "Days a decision is kept",
    "store_rows": "Store the rows' values",
}
_MOST_CLASSES = 4  # that get a chart: the certified ones, and then the most often missed


def _charts(report: dict[str, Any]) -> list[dict[str, Any]]:
    history, regression = report["history"], report["task"] == "regression"
    times, error = [one["from"] for one in history], "RMSE" if regression else "Error"

    def chart(title: str, field: str, key: str | None = None, share: bool = True) -> dict[str, Any]:
        own, *points = (
            one[field] if key is None else one[field][key] for one in [report, *history]
        )
        promised = own.get("promised", own.get("expected"))
        return {"title": title} | timeline(times, points, promised, share)

    misses = report["misses"]
    worst = sorted(misses, key=lambda k: (not misses[k]["promised"], -(misses[k]["estimate"] or 0)))
    charts = [
        chart(f"{error} among accepted rows", "accepted_error", share=not regression),
        chart("Reject rate", "reject_rate"),
        chart(f"{error} among audited rows", "audits", share=not regression),
        *(chart(f"“{key}” rows missed", "misses", key) for key in worst[:_MOST_CLASSES]),
    ]
    if regression:
        charts.append(chart("Outcomes inside their interval", "interval_coverage"))
    drifted = [dict.fromkeys(("estimate", "lower", "upper"), p["drifted_columns"]) for p in history]
    charts.append({"title": "Columns drifted, on average"} | timeline(times, drifted, None, False))
    return [one for one in charts if one["points"]]


@router.get("/models/{model}/monitor")
def monitor_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    service, comparison = ctx.service, None
    service.flush_counts()
    report = monitor.report(service.database, loaded)
    if candidate := service.cache.aliases.get((loaded.name, SHADOW)):
        with suppress(NotFoundError):
            comparison = shadow.results(service.database, loaded, candidate)
    return ctx.render(
        "monitor.html",
        model=model,
        loaded=loaded,
        report=report,
        charts=_charts(report.to_json()),
        candidate=candidate,
        comparison=comparison,
        log=decision_logs.state(service.database, loaded.name) if ctx.may("admin") else None,
        wording=wording,
        labels=_LABELS,
    )


@router.post("/models/{model}/log")
def change_log(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    with ctx.catch_errors():
        changes = ctx.fields(LogChange, _LABELS).changes()
        days = None if ctx.text("confirmed") else changes.get("retention_days")
        if days and (count := decision_logs.erased_by(ctx.service.database, loaded.name, days)):
            lines = [
                f"Keeping decisions for {figure(days)} days erases the older ones at once, with "
                "their outcomes. They cannot be brought back."
            ]
            erase = f"Erase {counted(count, 'decision')}"
            return ctx.confirm(f"{erase}?", lines, erase, f"{HOME}/models/{model}/monitor")
        decision_logs.configure(ctx.service.database, loaded.name, ctx.author, **changes)
        ctx.service.refresh_cache()
        return _back(ctx, model, "The log's settings are saved.")
    return monitor_page(ctx, model, loaded)


@router.post("/models/{model}/shadow")
def change_shadow(ctx: Admin, model: str, loaded: LoadedModelDep) -> Response:
    with ctx.catch_errors():
        if ctx.text("off"):
            delete_shadow(loaded.name, ctx.author, ctx.service)
            return _back(ctx, model, "The shadow is off.")
        version = set_shadow(
            loaded.name,
            ctx.fields(VersionChoice, {"version": "Candidate"}),
            ctx.author,
            ctx.service,
        ).version
        return _back(ctx, model, f"Version {version} now scores in the shadow.")
    return monitor_page(ctx, model, loaded)


def _back(ctx: PageContext, model: str, notice: str) -> Response:
    return ctx.redirect(f"{HOME}/models/{model}/monitor", notice)
