"""The list of models, and each one's overview, versions and history."""

from statistics import fmean
from typing import NamedTuple

from fastapi import Response

from demur.app.api.dependencies import VersionNumber
from demur.app.api.models import delete_shadow
from demur.app.console.context import HOME, PageContext
from demur.app.console.routing import Admin, LoadedModelDep, SignedIn, page_router
from demur.app.registry import queues, tallies
from demur.app.registry.names import LIVE, SHADOW, split_reference
from demur.app.registry.versions import Edit
from demur.app.schemas.monitor import Status
from demur.app.schemas.reviews import QueueState
from demur.app.schemas.versions import History
from demur.app.serving import monitor
from demur.app.serving.compatibility import BreakingChangeError
from demur.app.serving.description import describe
from demur.app.serving.loaded_model import LoadedModel
from demur.core.deciding.policy import CLOSED
from demur.core.model import Model
from demur.core.router import deciding_rule

router = page_router()

_OUTLINED_VERSIONS = 200  # only the latest show their figures, since each costs a query


class _Traffic(NamedTuple):
    """How many rows a version has answered on all workers, and what became of them."""

    rows: int
    reject_rate: float | None  # None until there are rows
    expected_rate: float | None  # None if it is not known
    queue: QueueState | None  # None unless the caller may review


class _ListedModel(NamedTuple):
    """A model's line on the first page. Its traffic is the live version's, or else the latest's."""

    name: str
    latest_number: int
    live: LoadedModel | None
    traffic: _Traffic
    status: Status | None  # of the live version's promise


@router.get("")
def models_page(ctx: SignedIn) -> Response:
    """List the models by name, each with its promise's status and its reject rate."""
    cache = ctx.service.cache
    ctx.service.flush_counts()
    latest_numbers = dict(sorted(cache.versions))  # a name's highest number comes last, and stays
    models = []
    for name, latest_number in latest_numbers.items():
        live = cache.ready.get(name)
        number = cache.aliases.get((name, LIVE), latest_number)
        traffic = _traffic(ctx, name, number, live.model if live else None)
        status = monitor.report(ctx.service.database, live).status if live else None
        models.append(_ListedModel(name, latest_number, live, traffic, status))
    return ctx.render("models.html", models=models)


@router.get("/models/{model}")
def overview_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    """Show a version's status, rules, traffic, policy, ensembles and inputs."""
    ctx.service.flush_counts()
    return ctx.render(
        "overview.html",
        model=model,
        loaded=loaded,
        description=describe(loaded.name, loaded.number, loaded.model),
        traffic=_traffic(ctx, loaded.name, loaded.number, loaded.model),
        report=monitor.report(ctx.service.database, loaded),
        closed_threshold=CLOSED,
    )


def _traffic(ctx: PageContext, name: str, number: int, model: Model | None) -> _Traffic:
    """Read a version's counts, and the state of its model's queue, from the registry.

    `model` is that version, if it is loaded.
    """
    database = ctx.service.database
    with database.reading() as connection:
        periods_by_rule = tallies.periods_by_rule(connection, name, number)
    rows, rejected, _ = tallies.totals(tallies.merge(periods_by_rule.values()))[tallies.REJECTED]
    rows_by_rule = {
        rule_name: tallies.totals(periods)[tallies.REJECTED].rows
        for rule_name, periods in periods_by_rule.items()
    }
    expected_rate = _expected_rate(model, rows_by_rule) if model else None
    queue = QueueState.model_validate(queues.state(database, name)) if ctx.may("review") else None
    return _Traffic(rows, rejected / rows if rows else None, expected_rate, queue)


def _expected_rate(model: Model, rows_by_rule: dict[str, int]) -> float | None:
    """Return the reject rate to expect, given how many rows each rule for rows has decided.

    Until there are any, it is that of the most cautious situation.
    """
    rules = [rule for rule in model.row_rules if rows_by_rule.get(rule.name)] or [model.row_rule]
    rates = []
    for rule in rules:
        _, may_accept = deciding_rule(model.rules, rule.name)
        if rule.quality is None:
            return None
        rates.append(rule.quality.reject_rate if may_accept else 1.0)
    return fmean(rates, weights=[rows_by_rule.get(rule.name) or 1 for rule in rules])


@router.get("/models/{model}/versions")
def versions_page(ctx: Admin, model: str) -> Response:
    """List a model's versions with their figures, and its history."""
    name, _ = split_reference(model)
    history = History.model_validate(ctx.service.registry.history(name))
    numbers = [version.version for version in history.versions[:_OUTLINED_VERSIONS]]
    outlines = ctx.service.registry.outlines(name, *numbers)
    return ctx.render("versions.html", model=model, history=history, outlines=outlines)


@router.post("/models/{model}/versions/{number}/live")
def make_live(ctx: Admin, model: str, number: VersionNumber) -> Response:
    """Make a version live, but ask first if that would break the live one's callers.

    It is then no longer the shadow. The form's `page` may lead on to "monitor".
    """
    with ctx.catch_errors():
        try:
            ctx.service.promote(model, LIVE, number, ctx.author, force=bool(ctx.text("confirmed")))
        except BreakingChangeError as error:
            return _confirm_live(ctx, model, number, error)
        if ctx.service.cache.aliases.get((model, SHADOW)) == number:
            delete_shadow(model, ctx.author, ctx.service)
        page = "monitor" if ctx.text("page") == "monitor" else "versions"
        return ctx.redirect(f"{HOME}/models/{model}/{page}", f"Version {number} is live.")
    return versions_page(ctx, model)


@router.post("/upload")
def upload(ctx: Admin) -> Response:
    """Store the form's file as a model's next version, and make it live if the form says so."""
    name = ctx.text("name").strip()
    service = ctx.service
    with ctx.catch_errors():
        content, file_name = ctx.file()
        activate = bool(ctx.text("live"))
        edit = Edit(ctx.author, "uploaded", activate=activate, file=file_name, merge_repeat=True)
        try:
            number = service.upload(name, content, edit).number
        except BreakingChangeError as error:  # store it anyway, so that it need not be sent again
            number = service.upload(name, content, edit._replace(activate=False)).number
            return _confirm_live(ctx, name, number, error)
        is_live = service.cache.aliases.get((name, LIVE)) == number
        outcome = "is live" if is_live else "is uploaded, and not live until you promote it"
        return ctx.redirect(f"{HOME}/models/{name}/versions", f"Version {number} {outcome}.")
    if any(name == stored_name for stored_name, _ in service.cache.versions):
        return versions_page(ctx, name)
    return models_page(ctx)


def _confirm_live(ctx: PageContext, name: str, number: int, error: BreakingChangeError) -> Response:
    """Say how a version differs from the live one, and ask whether to make it live even so."""
    versions_url = f"{HOME}/models/{name}/versions"
    lines = [
        f"Version {number} is stored, and differs from version {error.live}, which is live.",
        *error.differences,
        "Callers that are not ready for this will get errors or wrong answers at once.",
    ]
    title = f"Make version {number} of {name} live?"
    action = f"{versions_url}/{number}/live"
    return ctx.confirm(title, lines, "Make it live", versions_url, action)
