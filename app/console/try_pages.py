"""The page that scores a typed row or an uploaded file."""

from typing import Any

import orjson
from fastapi import Response

from demur.app.api.inference import most_rows
from demur.app.console import try_forms
from demur.app.console.context import PageContext
from demur.app.console.explanation import explain_row
from demur.app.console.routing import LoadedModelDep, SignedIn, page_router
from demur.app.serving import prediction_json, rendering
from demur.app.serving.loaded_model import LoadedModel
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows
from demur.core.errors import InputError

router = page_router()

_LISTED_ROWS, _LISTED_CELLS = 100, 100_000


def _page(ctx: PageContext, model: str, loaded: LoadedModel, **found: Any) -> Response:
    blank = {"record": None, "result": None, "listing": None, "window": None}
    layout = rendering.signal_layout(loaded.model.schema)
    return ctx.render(
        "try.html", model=model, loaded=loaded, forms=try_forms, layout=layout, **blank | found
    )


def _explained(ctx: PageContext, loaded: LoadedModel, row: Rows) -> dict[str, Any]:
    (record,) = row.records(loaded.model.schema)
    return {"record": record, "result": explain_row(loaded.model, row, ctx.service.ask)}


@router.get("/models/{model}/try")
def try_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    return _page(ctx, model, loaded)


@router.post("/models/{model}/try")
def try_row(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    schema = loaded.model.schema
    with ctx.catch_errors():
        row = encode_records(schema, [try_forms.read_row(ctx, schema)])
        return _page(ctx, model, loaded, **_explained(ctx, loaded, row))
    return _page(ctx, model, loaded)


@router.post("/models/{model}/try-file")
def try_file(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    with ctx.catch_errors():
        rows, window, _ = try_forms.read_upload(
            ctx, loaded.model.schema, most_rows(ctx.service, loaded)
        )
        if len(rows) > 1 and not ctx.text("number"):
            return _page(ctx, model, loaded, listing=_listing(ctx, loaded, rows))
        number = ctx.number("number", "Only row") if ctx.text("number") else 1
        if number not in range(1, len(rows) + 1):
            raise InputError(f"The file has {len(rows):,} rows, so there is no row {number:g}.")
        found = _explained(ctx, loaded, rows[int(number) - 1 : int(number)])
        return _page(ctx, model, loaded, window=window, **found)
    return _page(ctx, model, loaded)


def _listing(ctx: PageContext, loaded: LoadedModel, rows: Rows) -> dict[str, Any]:
    """Each listed row carries its own cells, so that the service keeps nothing of the file."""
    model = loaded.model
    decision = model.decide(rows, n_jobs=1, ask=ctx.service.ask)
    listed = slice(0, min(_LISTED_ROWS, _LISTED_CELLS // len(model.schema.names)))
    records = rows[listed].records(model.schema)
    items = [
        item | {"row": record, "json": orjson.dumps(list(record.values())).decode()}
        for item, record in zip(
            prediction_json.predictions(model, decision, listed), records, strict=True
        )
    ]
    return {"rows": len(rows), "rejected": int(decision.rejected.sum()), "listed": items}
