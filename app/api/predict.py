"""POST /v1/models/{model}/predict."""

import asyncio
import re
from typing import Any

import orjson

from demur.app.api.bodies import LongArray, parse_json
from demur.app.api.gate import SMALL_BODY, Call, Reply
from demur.app.errors import MediaTypeError
from demur.app.serving import rendering
from demur.app.serving.referral import refer
from demur.app.serving.served import Scored, Served
from demur.app.serving.service import Service
from demur.core.analysis.attribution import most_trials
from demur.core.data.rows import Rows, encode, encode_records
from demur.core.data.schema import Schema
from demur.core.errors import InputError, LimitError, OptionError

_ROWS = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_TRACES = (
    b"audio/",
    b"application/vnd.fdsn.mseed",
    b"application/x-sac",
    b"application/octet-stream",
)
_TABLES = (
    b"text/csv",
    b"text/tab-",
    b"application/csv",
    b"application/vnd.",
    b"application/x-",
    b"application/jsonl",
)
_FORMS = b"application/x-www-form-urlencoded"  # what curl -d says of anything
_MOST_CELLS = 20_000_000
_MOST_VALUES = 20_000_000  # in the ensembles' answers to one request
_MOST_TRIALS = 16_000
_CHUNK = 2048  # values rendered between two turns of the event loop
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def flag(query: dict[str, str], name: str) -> bool:
    value = _FLAGS.get(query.get(name, "false").lower())
    if value is None:
        raise OptionError(f"{name} must be true or false, not {query[name][:40]!r}.")
    return value


def most_rows(service: Service, served: Served, explain: bool = False) -> int:
    """Wide rows and long answers lower the limit, which keeps a request's memory bounded."""
    values = served.values * (8 if explain else 1)
    return min(service.settings.max_rows, _MOST_CELLS // served.columns, _MOST_VALUES // values)


def check_count(count: int, most: int) -> None:
    if count > most:
        raise LimitError(
            f"There are {count:,} rows, and the limit is {most:,}. Send them in parts."
        )


def most_weighed(served: Served) -> int:
    """Weighing a row's columns scores it many times over."""
    trials = most_trials(served.model.schema)
    return max(1, min(_MOST_TRIALS, _MOST_CELLS // served.columns) // trials)


async def predict(service: Service, call: Call) -> Reply:
    served = service.catalog.ready.get(call.model) or await service.catalog.find(call.model)
    explain = weigh = False
    if call.query:
        explain, weigh = flag(call.query, "explain"), flag(call.query, "columns")
    head: dict[str, Any] = {"model": served.name, "version": served.number}
    most = most_rows(service, served, explain)
    rows = await _read(
        service, served, call, min(most, most_weighed(served)) if weigh else most, head
    )
    scored = await service.score(served, rows, call.relayed)
    step = _CHUNK // (served.outputs + 8) // (16 if explain else 1) or 1
    if len(rows.cells) <= step and not (explain or weigh or served.queue):
        if "predictions" not in scored.shared:
            scored.shared["predictions"] = rendering.predictions(
                served.model, scored.decision, slice(None)
            )
        head["predictions"] = scored.shared["predictions"][scored.span]
        return Reply([orjson.dumps(head)])
    tickets = await refer(service, served, rows, scored, call.relayed) if served.queue else None
    chunks = [orjson.dumps(head)[:-1] + b',"predictions":[']
    for start in range(0, len(rows), step):
        own = slice(start, min(start + step, len(rows)))
        items = _render(served, rows, scored, own, explain)
        if tickets:
            tickets.stamp(items, own)
        for row, item in enumerate(items if weigh else (), start):
            one = (rows[row : row + 1], scored.decision, scored.span.start + row)
            item["columns"] = await service.off_loop(rendering.weights, served.model, *one)
        chunks.append(b"," * bool(start) + orjson.dumps(items)[1:-1])
        await asyncio.sleep(0)
    chunks.append(b"]}")
    return Reply(chunks if len(rows) > step else [b"".join(chunks)])


def _render(
    served: Served, rows: Rows, scored: Scored, own: slice, explain: bool
) -> list[dict[str, Any]]:
    span = slice(scored.span.start + own.start, scored.span.start + own.stop)
    items = rendering.predictions(served.model, scored.decision, span)
    if explain:
        rendering.explain(served.model, rows[own], scored, span, items)
    return items


async def _read(
    service: Service, served: Served, call: Call, most: int, head: dict[str, Any]
) -> Rows:
    schema, kind = served.model.schema, call.headers.get(b"content-type", _FORMS).lower()
    if kind.startswith((b"application/json", _FORMS)) and not kind.startswith(b"application/jsonl"):
        if len(call.body) > SMALL_BODY and (opening := _ROWS.match(call.body)):
            return await _read_long(service, schema, call.body, opening.end(), most)
        if len(call.body) > SMALL_BODY:
            return await service.off_loop(_read_json, schema, call.body, most)
        return _read_json(schema, call.body, most)
    if schema.signal and kind.startswith(_TRACES):
        from demur.app.waveforms.reading import read_trace

        cells, head["window"] = await service.off_loop(read_trace, call.body, schema, call.query)
        return encode(schema, cells)
    if not kind.startswith(_TABLES):
        raise MediaTypeError("Send rows as application/json or text/csv.")
    if len(call.body) > SMALL_BODY or not kind.startswith(b"text/"):
        return await service.off_loop(_read_table, schema, call, most)
    return _read_table(schema, call, most)


def _read_table(schema: Schema, call: Call, most: int) -> Rows:
    from demur.app.tables.reading import read_upload

    return encode(schema, read_upload(call.body, schema, most, call.query))


def _rows_of(document: Any) -> list[Any]:
    rows = document.get("rows") if type(document) is dict else None
    if type(rows) is not list:
        raise InputError('The body must be {"rows": [...]}, with an object or a list for each row.')
    return rows


def _read_json(schema: Schema, body: bytes, most: int) -> Rows:
    records = _rows_of(parse_json(body))
    check_count(len(records), most)
    return encode_records(schema, records)


async def _read_long(service: Service, schema: Schema, body: bytes, start: int, most: int) -> Rows:
    array = await asyncio.to_thread(LongArray, body, start)
    check_count(array.length, most)
    if _rows_of(array.outside()):
        raise InputError("The body has 'rows' twice.")
    parts, count = [], 0
    for records in array.pieces():
        parts.append(encode_records(schema, records, count + 1))
        count += len(records)
        await asyncio.sleep(0)
    return await asyncio.to_thread(Rows.join, parts)
