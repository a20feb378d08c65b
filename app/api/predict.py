"""POST /v1/models/{model}/predict: read JSON or a file, and render the predictions."""

import asyncio
import codecs
import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from demur.app.api.inference import (
    SMALL_BODY,
    SWITCHES,
    PredictionRequest,
    Reply,
    check_count,
    most_rows,
)
from demur.app.api.json_bodies import parse_in_pieces, parse_json
from demur.app.errors import MediaTypeError
from demur.app.serving import rendering
from demur.app.serving.loaded_model import Scored
from demur.app.serving.referral import refer
from demur.app.serving.service import Service
from demur.app.tables.read_options import WAVEFORM_OPTIONS
from demur.core.data.encoding import encode, encode_records
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.validation import check_options
from demur.core.errors import InputError, LimitError, OptionError
from demur.core.model import Model

_CHUNK = 2048  # values rendered between two turns of the event loop
_FLAGS = {"true": True, "1": True, "false": False, "0": False}

_ROWS = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_OPENS_LIKE_JSON = re.compile(rb"\s*([\[{]|$)")
_UNSAID = (b"application/x-www-form-urlencoded", b"text/plain")  # from curl -d, and from fetch
_FILES = (
    b"text/csv",
    b"text/tab-",
    b"audio/",
    b"application/csv",
    b"application/jsonl",
    b"application/octet-stream",
    b"application/vnd.",
    b"application/x-",
)

Upload = tuple[Rows, dict[str, Any] | None]  # with the window that was cut from a waveform


def _flags(query: dict[str, str]) -> Iterator[bool]:
    """Takes them out of the query, which leaves the options for a file."""
    for name, default in SWITCHES.items():
        text = query.pop(name, str(default))
        if (value := _FLAGS.get(text.lower())) is None:
            raise OptionError(f"{name} must be true or false, not {text[:40]!r}.")
        yield value


async def predict(service: Service, call: PredictionRequest) -> Reply:
    loaded = service.cache.ready.get(call.model) or await service.cache.find(call.model)
    explain, weigh, queue = _flags(call.query) if call.query else SWITCHES.values()
    queue = queue and loaded.queue is not None
    most = most_rows(service, loaded, explain, weigh)
    rows, window = await read_rows(service, loaded.model.schema, call, most)
    scored = await service.score(loaded, rows, call.relayed, explain)
    head: dict[str, Any] = {"model": loaded.name, "version": loaded.number}
    if window:
        head["window"] = window
    step = _CHUNK // (loaded.outputs + 8) // (16 if explain else 1) or 1
    if len(rows.cells) <= step and rows.unseen is None and not (explain or weigh or queue):
        head["predictions"] = _plain(loaded.model, scored)
        return Reply([orjson.dumps(head)])
    review_ids = await refer(service, loaded, rows, scored, call.relayed) if queue else None
    chunks = [orjson.dumps(head)[:-1] + b',"predictions":[']
    for start in range(0, len(rows), step):
        own = slice(start, min(start + step, len(rows)))
        items = await _render(service, loaded.model, rows[own], scored.part(own), explain, weigh)
        if review_ids:
            review_ids.add_to(items, own)
        chunks.append(b"," * bool(start) + orjson.dumps(items)[1:-1])
        await asyncio.sleep(0)
    chunks.append(b"]}")
    return Reply(chunks if len(rows) > step else [b"".join(chunks)])


def _plain(model: Model, scored: Scored) -> list[dict[str, Any]]:
    """The first of the requests that were scored together renders the rows of them all."""
    if not scored.rendered:
        scored.rendered.extend(rendering.predictions(model, scored.decision, slice(None)))
    return scored.rendered[scored.span]


async def _render(
    service: Service, model: Model, rows: Rows, scored: Scored, explain: bool, weigh: bool
) -> list[dict[str, Any]]:
    items = rendering.predictions(model, scored.decision, scored.span)
    rendering.add_unknown_categories(model, rows, items)
    if explain:
        rendering.explain(model, rows, scored, items)
    for row, item in enumerate(items if weigh else ()):
        one = (rows[row : row + 1], scored.decision, scored.span.start + row)
        item["columns"] = await service.off_loop(rendering.weights, model, *one)
    return items


async def read_rows(service: Service, schema: Schema, call: PredictionRequest, most: int) -> Upload:
    body = call.body.removeprefix(codecs.BOM_UTF8)  # as Windows saves a file
    if not _is_json(call.headers.get(b"content-type", _UNSAID[0]).lower(), body):
        # A workbook, Parquet or a trace holds zero bytes, and may unpack to far more than it seems.
        if len(call.body) <= SMALL_BODY and b"\0" not in call.body:
            return _read_file(schema, call, most)
        return await service.off_loop(_read_file, schema, call, most)
    check_options(call.query, SWITCHES)
    if len(body) <= SMALL_BODY:
        return _read_json(schema, body, most), None
    if opening := _ROWS.match(body):
        return await _read_long(schema, body, opening.end(), most), None
    return await service.off_loop(_read_json, schema, body, most), None


def _is_json(kind: bytes, body: bytes) -> bool:
    """Or else it is a file, such as one of JSON Lines."""
    if kind.startswith(_UNSAID):
        return bool(_OPENS_LIKE_JSON.match(body))
    if kind.startswith(_FILES):
        return False
    if kind.startswith(b"application/json"):
        return True
    raise MediaTypeError("Send application/json, text/csv, or a file as application/octet-stream.")


def _read_file(schema: Schema, call: PredictionRequest, most: int) -> Upload:
    one_line = not any(byte in call.body for byte in b"\n\r\0")
    try:
        rows, window = read_file(call.body, schema, most, call.query)
        if one_line and not len(rows):
            raise InputError("There is a header but no rows.")
    except InputError as error:
        if one_line:
            raise type(error)(
                f"{error} With curl, send a file by --data-binary: -d drops its line breaks."
            ) from None
        raise
    return rows, window


def _rows_of(document: Any) -> list[Any]:
    rows = document.get("rows") if type(document) is dict else None
    if type(rows) is not list:
        raise InputError('The body must be {"rows": [...]}, with an object or a list for each row.')
    return rows


def _read_json(schema: Schema, body: bytes, most: int) -> Rows:
    records = _rows_of(parse_json(body))
    check_count(len(records), most)
    return encode_records(schema, records)


async def _read_long(schema: Schema, body: bytes, start: int, most: int) -> Rows:
    parts: list[Rows] = []
    count = 0

    def take(records: list[Any]) -> None:
        nonlocal count
        if count + len(records) > most:
            raise LimitError(f"There are over {most:,} rows. Send them in parts.")
        parts.append(encode_records(schema, records, count + 1))
        count += len(records)

    if await parse_in_pieces(body, start, ("rows",), take) is None:
        raise InputError("The body has 'rows' twice.")
    return await asyncio.to_thread(Rows.join, parts)


def read_file(data: bytes, schema: Schema, most: int, options: Mapping[str, str]) -> Upload:
    # Here, so that a worker which gets only JSON never loads the readers' libraries.
    from demur.app.tables.reading import read_upload
    from demur.app.waveforms.trace import format_of
    from demur.app.waveforms.window import read_trace

    if schema.signal and format_of(data):
        check_options(options, WAVEFORM_OPTIONS)
        cells, window = read_trace(data, schema, options)
        return encode(schema, cells), window
    return read_upload(data, schema, most, options), None
