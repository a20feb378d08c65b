"""The models, their versions and their history."""

from typing import Any

from fastapi import Response

from demur.app.api.dependencies import Number
from demur.app.console.routing import Admin, Anyone, Shown, pages
from demur.app.console.visit import HOME, Visit
from demur.app.registry import queues
from demur.app.registry.history import Edit
from demur.app.registry.names import LIVE, split_reference
from demur.app.serving.describing import describe
from demur.app.serving.metrics import observed
from demur.core.deciding.policy import CLOSED

router = pages()


def _traffic(visit: Visit, name: str) -> dict[str, Any]:
    rows, rejected = observed(name)
    queue = queues.state(visit.service.database, name) if visit.may("review") else None
    return {"rows": rows, "rate": rejected / rows if rows else None, "queue": queue}


@router.get("")
def models_page(visit: Anyone) -> Response:
    catalog = visit.service.catalog
    latest = dict(sorted(catalog.versions))
    listed = [
        {"name": name, "latest": number, "live": catalog.ready.get(name)} | _traffic(visit, name)
        for name, number in latest.items()
    ]
    return visit.page("models.html", models=listed)


@router.get("/models/{model}")
def overview_page(visit: Anyone, model: str, served: Shown) -> Response:
    about = describe(served.name, served.number, served.model)
    traffic = _traffic(visit, served.name)
    return visit.page(
        "overview.html", model=model, served=served, about=about, traffic=traffic, closed=CLOSED
    )


@router.get("/models/{model}/versions")
def versions_page(visit: Admin, model: str) -> Response:
    history = visit.service.registry.history(split_reference(model)[0])
    return visit.page("versions.html", model=model, told=history)


@router.post("/models/{model}/versions/{number}/live")
def make_live(visit: Admin, model: str, number: Number) -> Response:
    with visit.attempt():
        visit.service.registry.set_alias(model, LIVE, number, visit.author)
        visit.service.announce()
        return visit.done(f"{HOME}/models/{model}/versions", f"Version {number} is live.")
    return versions_page(visit, model)


@router.post("/upload")
def upload(visit: Admin) -> Response:
    name, live = visit.text("name").strip(), bool(visit.text("live"))
    with visit.attempt():
        edit = Edit(visit.author, "uploaded", activate=live)
        number = visit.service.upload(name, visit.file(), edit).number
        outcome = "is live" if live else "is uploaded, and not live until you promote it"
        return visit.done(f"{HOME}/models/{name}/versions", f"Version {number} {outcome}.")
    known = any(name == one for one, _ in visit.service.catalog.versions)
    return versions_page(visit, name) if known else models_page(visit)
