"""The models, their versions and their history."""

from typing import Any

from fastapi import Response

from demur.app.api.dependencies import VersionNumber
from demur.app.console.context import HOME, PageContext
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.registry import queues, tallies
from demur.app.registry.names import LIVE, split_reference
from demur.app.registry.versions import Edit
from demur.app.serving.compatibility import BreakingChangeError
from demur.app.serving.rendering import describe
from demur.core.deciding.policy import CLOSED

router = page_router()

_OUTLINED = 200  # the latest so many versions show their task and error


def _traffic(ctx: PageContext, name: str, number: int) -> dict[str, Any]:
    with ctx.service.database.reading() as connection:
        rows, rejected, _ = tallies.totals(tallies.periods(connection, name, number))[
            tallies.REJECTED
        ]
    queue = queues.state(ctx.service.database, name) if ctx.may("review") else None
    return {"rows": rows, "rate": rejected / rows if rows else None, "queue": queue}


@router.get("")
def models_page(ctx: SignedIn) -> Response:
    cache = ctx.service.cache
    ctx.service.flush_counts()
    latest = dict(sorted(cache.versions))
    listed = [
        {"name": name, "latest": number, "live": cache.ready.get(name)}
        | _traffic(ctx, name, cache.aliases.get((name, LIVE), number))
        for name, number in latest.items()
    ]
    return ctx.render("models.html", models=listed)


@router.get("/models/{model}")
def overview_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    about = describe(loaded.name, loaded.number, loaded.model).to_json()
    ctx.service.flush_counts()
    traffic = _traffic(ctx, loaded.name, loaded.number)
    return ctx.render(
        "overview.html", model=model, loaded=loaded, about=about, traffic=traffic, closed=CLOSED
    )


@router.get("/models/{model}/versions")
def versions_page(ctx: Admin, model: str) -> Response:
    name, registry = split_reference(model)[0], ctx.service.registry
    history = registry.history(name)
    outlines = registry.outlines(name, *(one["version"] for one in history["versions"][:_OUTLINED]))
    return ctx.render("versions.html", model=model, history=history, outlines=outlines)


@router.post("/models/{model}/versions/{number}/live")
def make_live(ctx: Admin, model: str, number: VersionNumber) -> Response:
    with ctx.catch_errors():
        try:
            ctx.service.promote(model, LIVE, number, ctx.author, bool(ctx.text("confirmed")))
        except BreakingChangeError as error:
            return _confirm_live(ctx, model, number, error)
        return ctx.redirect(f"{HOME}/models/{model}/versions", f"Version {number} is live.")
    return versions_page(ctx, model)


def _confirm_live(ctx: PageContext, name: str, number: int, why: BreakingChangeError) -> Response:
    versions = f"{HOME}/models/{name}/versions"
    lines = [
        f"Version {number} is stored, and differs from version {why.live}, which is live.",
        *why.differences,
        "Callers that are not ready for this will get errors or wrong answers at once.",
    ]
    title = f"Make version {number} of {name} live?"
    return ctx.confirm(title, lines, "Make it live", versions, f"{versions}/{number}/live")


@router.post("/upload")
def upload(ctx: Admin) -> Response:
    name, service = ctx.text("name").strip(), ctx.service
    with ctx.catch_errors():
        data, file = ctx.file()
        edit = Edit(ctx.author, "uploaded", LIVE, bool(ctx.text("live")), file, merge_repeat=True)
        try:
            number = service.upload(name, data, edit).number
        except BreakingChangeError as error:  # it is stored, so that it need not be sent again
            number = service.upload(name, data, edit._replace(activate=False)).number
            return _confirm_live(ctx, name, number, error)
        live = service.cache.aliases.get((name, LIVE)) == number
        outcome = "is live" if live else "is uploaded, and not live until you promote it"
        return ctx.redirect(f"{HOME}/models/{name}/versions", f"Version {number} {outcome}.")
    known = any(name == one for one, _ in service.cache.versions)
    return versions_page(ctx, name) if known else models_page(ctx)
