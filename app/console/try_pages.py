"""The page that scores a typed row or an uploaded file. Nothing that is tried is recorded."""

from collections import Counter
from typing import Annotated, Any, NamedTuple

import numpy as np
import orjson
from fastapi import Depends, Response

from demur.app.api.inference import most_rows
from demur.app.console import try_forms
from demur.app.console.context import PageContext
from demur.app.console.explanation import Explanation, explain_row
from demur.app.console.first_row import first_row
from demur.app.console.routing import LoadedModelDep, SignedIn, page_router
from demur.app.errors import ConflictError, NotFoundError
from demur.app.registry.names import split_reference
from demur.app.schemas.predictions import Prediction, Window
from demur.app.serving import prediction_json
from demur.app.serving.loaded_model import LoadedModel
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows
from demur.core.errors import InputError
from demur.core.model import Model

router = page_router()

_LISTED_ROWS = 100  # of all rows, and of the rejected ones; `demur predict` writes them all
_LISTED_CELLS = 50_000  # bounds the size of a page that lists wide rows
_LISTED_CATEGORIES = 8  # unknown ones, the commonest


class _TriedRow(NamedTuple):
    """One row and its decision, with the stretch of a waveform that it was cut from, if any."""

    values: dict[str, Any]
    explanation: Explanation
    window: Window | None


class _ListedRow(NamedTuple):
    """One of a file's rows and its decision."""

    number: int  # in the file, from 1
    values: dict[str, Any]
    prediction: Prediction
    json: str  # its button sends this back, so that the service keeps nothing of the file


class _Listing(NamedTuple):
    """How many rows a file has, how many of them were rejected, and the first few of either."""

    rows: int
    rejected: int
    most_listed: int  # of all the rows, and again of the rejected ones
    listed_rows: list[_ListedRow]
    unknown_rows: int  # how many have a category that the model does not know
    unknown: list[tuple[tuple[str, str], int]]  # the commonest: column and text, and their rows


async def _version_of_form(ctx: SignedIn, model: str) -> LoadedModel:
    """Return the version whose columns the form has, though another may have gone live since."""
    number = ctx.text("version")
    if not number:
        return await ctx.service.cache.find(model)
    name, _ = split_reference(model)
    try:
        return await ctx.service.cache.find(f"{name}@{number}")
    except NotFoundError:
        raise ConflictError("This page's version has been deleted. Reload the page.") from None


FormVersionDep = Annotated[LoadedModel, Depends(_version_of_form)]


@router.get("/models/{model}/try")
def try_page(ctx: SignedIn, model: str, loaded: LoadedModelDep) -> Response:
    """Show the forms, filled in with a row to start from."""
    return _render(ctx, model, loaded)


@router.post("/models/{model}/try")
def try_row(ctx: SignedIn, model: str, loaded: FormVersionDep) -> Response:
    """Decide and explain the form's row."""
    schema = loaded.model.schema
    with ctx.catch_errors():
        row = encode_records(schema, [try_forms.read_row(ctx, schema)])
        return _render(ctx, model, loaded, tried=_try(ctx, loaded.model, row))
    return _render(ctx, model, loaded)


@router.post("/models/{model}/try-file")
def try_file(ctx: SignedIn, model: str, loaded: FormVersionDep) -> Response:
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
    name, alias = split_reference(model)
    return ctx.render(
        "try.html",
        model=model,
        loaded=loaded,
        alias=alias,
        aliased_number=ctx.service.cache.aliases.get((name, alias), loaded.number),
        forms=try_forms,
        first_row=first_row(loaded.model),
        tried=tried,
        listing=listing,
    )


def _try(ctx: PageContext, model: Model, row: Rows, window: Window | None = None) -> _TriedRow:
    """Decide and explain a single encoded row."""
    (values,) = row.records(model.schema)
    return _TriedRow(values, explain_row(model, row, ctx.service.ask), window)


def _list_rows(ctx: PageContext, model: Model, rows: Rows) -> _Listing:
    """Decide all of a file's rows, and return the counts with as many rows as a page can list."""
    decision = model.decide(rows, n_jobs=1, ask=ctx.service.ask)
    most_listed = max(1, min(_LISTED_ROWS, _LISTED_CELLS // len(model.schema.names)))
    rejected = np.flatnonzero(decision.rejected)
    positions = np.union1d(np.arange(len(rows))[:most_listed], rejected[:most_listed])
    records = rows[positions].records(model.schema)
    predictions = prediction_json.predictions(model, decision, positions)
    prediction_json.add_unknown_categories(model, rows[positions], predictions)
    listed_rows = [
        _ListedRow(
            number=position + 1,
            values=record,
            prediction=Prediction(**prediction),
            json=orjson.dumps(list(record.values())).decode(),
        )
        for position, record, prediction in zip(
            positions.tolist(), records, predictions, strict=True
        )
    ]
    unknown_by_row = rows.unknown_categories(model.schema)
    unknown = Counter(cell for cells in unknown_by_row.values() for cell in cells.items())
    return _Listing(
        rows=len(rows),
        rejected=len(rejected),
        most_listed=most_listed,
        listed_rows=listed_rows,
        unknown_rows=len(unknown_by_row),
        unknown=unknown.most_common(_LISTED_CATEGORIES),
    )
