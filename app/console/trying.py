"""Try a row or a file."""

import re
from typing import Any
from urllib.parse import parse_qsl

import orjson
from fastapi import Response

from demur.app.api.json_bodies import parse_json
from demur.app.api.limits import most_rows
from demur.app.console.reasons import examine
from demur.app.console.routing import Anyone, Shown, pages
from demur.app.console.visit import Visit
from demur.app.serving import rendering
from demur.app.serving.served import Served
from demur.app.serving.uploads import Upload, read_file
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.errors import InputError

router = pages()

_MOST_FIELDS = 64  # a wider row is pasted whole
_LISTED_ROWS, _LISTED_CELLS = 100, 100_000


def _has_fields(schema: Schema) -> bool:
    return len(schema.names) <= _MOST_FIELDS and not schema.signal


def _page(visit: Visit, model: str, served: Served, **found: Any) -> Response:
    schema = served.model.schema
    blank = {"values": None, "result": None, "listing": None, "window": None}
    return visit.page(
        "try.html", model=model, served=served, fields=_has_fields(schema), **blank | found
    )


def _examined(visit: Visit, served: Served, row: Rows) -> dict[str, Any]:
    (record,) = row.records(served.model.schema)
    return {
        "values": list(record.values()),
        "result": examine(served.model, row, visit.service.ask),
    }


@router.get("/models/{model}/try")
def try_page(visit: Anyone, model: str, served: Shown) -> Response:
    return _page(visit, model, served)


@router.post("/models/{model}/try")
def try_row(visit: Anyone, model: str, served: Shown) -> Response:
    schema = served.model.schema
    with visit.attempt():
        row = encode_records(schema, [_typed(visit, schema)])
        return _page(visit, model, served, **_examined(visit, served, row))
    return _page(visit, model, served)


def _typed(visit: Visit, schema: Schema) -> Any:
    if "row" not in visit.form:
        return [visit.text(f"c{j}") or None for j in range(min(len(schema.names), _MOST_FIELDS))]
    text = visit.text("row").strip()
    if text.startswith(("[", "{")):
        return parse_json(text.encode(errors="replace"))
    return [cell.strip() or None for cell in re.split(r"[,\t\n]", text)]


@router.post("/models/{model}/try-file")
def try_file(visit: Anyone, model: str, served: Shown) -> Response:
    with visit.attempt():
        rows, window = _read(visit, served)
        if len(rows) > 1 and not visit.text("number"):
            return _page(visit, model, served, listing=_listing(visit, served, rows))
        number = visit.number("number") if visit.text("number") else 1
        if number not in range(1, len(rows) + 1):
            raise InputError(f"The file has {len(rows):,} rows, so there is no row {number:g}.")
        found = _examined(visit, served, rows[int(number) - 1 : int(number)])
        return _page(visit, model, served, window=window, **found)
    return _page(visit, model, served)


def _read(visit: Visit, served: Served) -> Upload:
    options = dict(parse_qsl(visit.text("options").strip().lstrip("?").replace("+", "%2B")))
    return read_file(visit.file(), served.model.schema, most_rows(visit.service, served), options)


def _listing(visit: Visit, served: Served, rows: Rows) -> dict[str, Any]:
    """Each listed row carries its own cells, so that the service keeps nothing of the file."""
    model = served.model
    decision = model.decide(rows, n_jobs=1, ask=visit.service.ask)
    listed = slice(0, min(_LISTED_ROWS, _LISTED_CELLS // len(model.schema.names)))
    records = rows[listed].records(model.schema)
    items = [
        item | {"row": record, "json": orjson.dumps(list(record.values())).decode()}
        for item, record in zip(
            rendering.predictions(model, decision, listed), records, strict=True
        )
    ]
    return {"rows": len(rows), "rejected": int(decision.rejected.sum()), "listed": items}
