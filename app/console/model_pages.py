"""The models, their versions and their history."""

from typing import Any

from fastapi import Response

from demur.app.api.dependencies import VersionNumber
from demur.app.console.context import HOME, PageContext
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.registry import queues, tallies
from demur.app.registry.names import LIVE, split_reference
from demur.app.registry.versions import Edit
from demur.app.serving.rendering import describe
from demur.core.deciding.policy import CLOSED

router = page_router()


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
    about = describe(loaded.name, loaded.number, loaded.model)
    ctx.service.flush_counts()
    traffic = _traffic(ctx, loaded.name, loaded.number)
    return ctx.render(
        "overview.html", model=model, loaded=loaded, about=about, traffic=traffic, closed=CLOSED
    )


@router.get("/models/{model}/versions")
def versions_page(ctx: Admin, model: str) -> Response:
    history = ctx.service.registry.history(split_reference(model)[0])
    return ctx.render("versions.html", model=model, history=history)


@router.post("/models/{model}/versions/{number}/live")
def make_live(ctx: Admin, model: str, number: VersionNumber) -> Response:
    with ctx.catch_errors():
        ctx.service.registry.set_alias(model, LIVE, number, ctx.author)
        ctx.service.refresh_cache()
        return ctx.redirect(f"{HOME}/models/{model}/versions", f"Version {number} is live.")
    return versions_page(ctx, model)


@router.post("/upload")
def upload(ctx: Admin) -> Response:
    name, live = ctx.text("name").strip(), bool(ctx.text("live"))
    with ctx.catch_errors():
        edit = Edit(ctx.author, "uploaded", activate=live)
        number = ctx.service.upload(name, ctx.file(), edit).number
        outcome = "is live" if live else "is uploaded, and not live until you promote it"
        return ctx.redirect(f"{HOME}/models/{name}/versions", f"Version {number} {outcome}.")
    known = any(name == one for one, _ in ctx.service.cache.versions)
    return versions_page(ctx, name) if known else models_page(ctx)
