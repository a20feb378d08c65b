"""The page that scores a typed row or an uploaded file. Nothing that is tried is recorded."""

from typing import Any, NamedTuple

import orjson
from fastapi import Response

from demur.app.api.inference import most_rows
from demur.app.console import try_forms
from demur.app.console.context import PageContext
from demur.app.console.explanation import Explanation, explain_row
from demur.app.console.routing import LoadedModelDep, SignedIn, page_router
from demur.app.schemas.predictions import Prediction, Window
from demur.app.serving import prediction_json
from demur.app.serving.loaded_model import LoadedModel
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows
from demur.core.errors import InputError
from demur.core.model import Model

router = page_router()

_LISTED_ROWS = 100  # enough to browse; `demur predict` writes them all
_LISTED_CELLS = 100_000  # bounds the size of a page that lists wide rows


class _TriedRow(NamedTuple):
    """One row and its decision, with the stretch of a waveform that it was cut from, if any."""

    values: dict[str, Any]
    explanation: Explanation
    window: Window | None


class _ListedRow(NamedTuple):
    """One of a file's rows and its decision."""

    values: dict[str, Any]
    prediction: Prediction
    json: str  # its button sends this back, so that the service keeps nothing of the file


class _Listing(NamedTuple):
    """How many rows a file has, how many of them were rejected, and the first few."""

    rows: int
    rejected: int
    first_rows: list[_ListedRow]


@router.get("/models/{model}/try")
def try_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    """Show the forms, filled in with a typical row."""
    return _render(ctx, model, loaded)


@router.post("/models/{model}/try")
def try_row(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    """Decide and explain the form's row."""
    schema = loaded.model.schema
    with ctx.catch_errors():
        row = encode_records(schema, [try_forms.read_row(ctx, schema)])
        return _render(ctx, model, loaded, tried=_try(ctx, loaded.model, row))
    return _render(ctx, model, loaded)


@router.post("/models/{model}/try-file")
def try_file(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    """List the decisions on a file's rows, or explain its only row or the one that is asked for."""
    with ctx.catch_errors():
        upload = try_forms.read_upload(ctx, loaded.model.schema, most_rows(ctx.service, loaded))
        rows = upload.rows
        if len(rows) > 1 and not ctx.text("number"):
            return _render(ctx, model, loaded, listing=_list_rows(ctx, loaded.model, rows))
        number = ctx.number("number", "Only row") if ctx.text("number") else 1
        if number not in range(1, len(rows) + 1):
            raise InputError(f"The file has {len(rows):,} rows, so there is no row {number:g}.")
        row = rows[int(number) - 1 : int(number)]
        window = Window.model_validate(upload.window) if upload.window else None
        return _render(ctx, model, loaded, tried=_try(ctx, loaded.model, row, window))
    return _render(ctx, model, loaded)


def _render(
    ctx: PageContext,
    model: str,
    loaded: LoadedModel,
    tried: _TriedRow | None = None,
    listing: _Listing | None = None,
) -> Response:
    """Return the page, with one explained row, a file's listing, or neither."""
    return ctx.render(
        "try.html", model=model, loaded=loaded, forms=try_forms, tried=tried, listing=listing
    )


def _try(ctx: PageContext, model: Model, row: Rows, window: Window | None = None) -> _TriedRow:
    """Decide and explain a single encoded row."""
    (values,) = row.records(model.schema)
    return _TriedRow(values, explain_row(model, row, ctx.service.ask), window)


def _list_rows(ctx: PageContext, model: Model, rows: Rows) -> _Listing:
    """Decide all of a file's rows, and return the counts with as many rows as a page can list."""
    decision = model.decide(rows, n_jobs=1, ask=ctx.service.ask)
    listed = slice(0, min(_LISTED_ROWS, _LISTED_CELLS // len(model.schema.names)))
    records = rows[listed].records(model.schema)
    predictions = prediction_json.predictions(model, decision, listed)
    first_rows = [
        _ListedRow(
            values=record,
            prediction=Prediction(**prediction),
            json=orjson.dumps(list(record.values())).decode(),
        )
        for record, prediction in zip(records, predictions, strict=True)
    ]
    return _Listing(len(rows), int(decision.rejected.sum()), first_rows)
