"""POST /v1/models/{model}/predict: read JSON or a file, and render the predictions."""

import asyncio
import codecs
import re
from collections.abc import Awaitable, Mapping
from typing import Any

import orjson

from demur.app.api.inference import (
    SMALL_BODY,
    Parsed,
    PredictionRequest,
    Protocol,
    Reply,
    Switches,
    check_count,
)
from demur.app.api.json_bodies import parse_in_pieces, parse_json
from demur.app.errors import MediaTypeError
from demur.app.registry.decisions import key_text
from demur.app.serving import prediction_json
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.pooling import groups_as_keys
from demur.app.serving.recording import Ids
from demur.app.serving.referral import Keys
from demur.app.serving.service import Service
from demur.app.tables.packing import may_unpack
from demur.app.tables.read_options import WAVEFORM_OPTIONS
from demur.core.data.cells import Vocabulary
from demur.core.data.encoding import encode, encode_records
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.traces import TRACE
from demur.core.data.validation import check_options
from demur.core.errors import InputError, LimitError, OptionError
from demur.core.model import Model

_CHUNK = 2048  # values rendered between two turns of the event loop
_FLAGS = {"true": True, "1": True, "false": False, "0": False}

_ROWS = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_OPENS_LIKE_JSON = re.compile(rb"\s*([\[{]|$)")
_DEFAULT_TYPES = (
    b"application/x-www-form-urlencoded",
    b"text/plain",
)  # from curl -d, and from fetch
_FILE_TYPES = (
    b"text/csv",
    b"text/tab-",
    b"audio/",
    b"application/csv",
    b"application/gzip",
    b"application/jsonl",
    b"application/parquet",
    b"text/x-arff",
    b"application/octet-stream",
    b"application/vnd.",
    b"application/x-",
)

Window = dict[str, Any] | None  # the part of a waveform that was used
_Keys = list[str | None]  # empty if none were looked for or found
Upload = tuple[Rows, Window, _Keys]


def _read_switches(query: dict[str, str]) -> Switches:
    """Removes them from the query, so that only the options for reading a file remain."""
    values = []
    for name, default in Switches._field_defaults.items():
        text = query.pop(name, str(default))
        if (value := _FLAGS.get(text.lower())) is None:
            raise OptionError(f"{name} must be true or false, not {text[:40]!r}.")
        values.append(value)
    return Switches(*values)


async def _read_rows(
    service: Service, loaded: LoadedModel, call: PredictionRequest, most: int, key: str | None
) -> Parsed[Window]:
    schema, window, groups = loaded.model.schema, None, None
    per = call.query.pop("per", None)
    key = per or key
    body = call.body.removeprefix(codecs.BOM_UTF8)  # Windows programs put one at the start
    if is_json(call.headers.get(b"content-type", b""), body):
        check_options(call.query, (*Switches._fields, "per"))
        if len(body) <= SMALL_BODY:
            rows, keys, groups = _read_json(schema, body, most, key)
        elif opening := _ROWS.match(body):
            rows, keys, groups = await _read_long(schema, body, opening.end(), most, key)
        else:
            rows, keys, groups = await service.off_loop(_read_json, schema, body, most, key)
    elif len(call.body) <= SMALL_BODY and not may_unpack(call.body):
        rows, window, keys = _read_file_body(schema, call, most, key)
    else:
        call.admission.stop_if_client_leaves()
        rows, window, keys = await service.off_loop(_read_file_body, schema, call, most, key)
    if per is not None or groups is not None:
        return rows, _groups(per, keys, groups, len(rows)), window, ()
    return rows, Keys(key, keys or [None] * len(rows)) if key else None, window, ()


def _groups(per: str | None, keys: _Keys, given: Any, rows: int) -> Keys:
    if per is None:
        if type(given) is not list or not {str, int, float}.issuperset(map(type, given)):
            raise InputError("groups must be a list, with a text or a number for each row.")
        return groups_as_keys("group", given, rows)
    if given is not None:
        raise InputError("Give per or groups, and not both.")
    if rows and not any(keys):
        raise InputError(f"The rows have no column {per[:80]!r} to group them by.")
    return groups_as_keys(per, list(keys), rows)


def is_json(kind: bytes, body: bytes) -> bool:
    """Any other body is read as a file, including JSON Lines."""
    kind = kind.lower()
    if not kind or kind.startswith(_DEFAULT_TYPES):
        return bool(_OPENS_LIKE_JSON.match(body))
    if kind.startswith(_FILE_TYPES):
        return False
    if kind.startswith(b"application/json"):
        return True
    raise MediaTypeError("Send application/json, text/csv, or a file as application/octet-stream.")


def _read_file_body(schema: Schema, call: PredictionRequest, most: int, key: str | None) -> Upload:
    one_line = not any(byte in call.body for byte in b"\n\r\0")
    try:
        rows, window, keys = read_file(call.body, schema, most, call.query, key)
        if one_line and not len(rows):
            raise InputError("There is a header but no rows.")
    except InputError as error:
        if one_line:
            raise type(error)(
                f"{error} With curl, send a file by --data-binary: -d drops its line breaks."
            ) from None
        raise
    return rows, window, keys


def _rows_of(document: Any) -> list[Any]:
    rows = document.get("rows") if type(document) is dict else None
    if type(rows) is not list:
        raise InputError('The body must be {"rows": [...]}, with an object or a list for each row.')
    return rows


def _keys_in(schema: Schema, records: list[Any], key: str | None) -> _Keys:
    """A row that is a list has a key only if that is one of the model's columns."""
    if key is None:
        return []
    place, width = schema.positions.exact.get(key), len(schema.names)
    return [
        key_text(one.get(key) if type(one) is dict else one[place])
        if type(one) is dict or (place is not None and len(one) == width)
        else None
        for one in records
    ]


def _read_json(schema: Schema, body: bytes, most: int, key: str | None) -> tuple[Rows, _Keys, Any]:
    records = _rows_of(document := parse_json(body))
    check_count(len(records), most)
    return encode_records(schema, records), _keys_in(schema, records, key), document.get("groups")


async def _read_long(
    schema: Schema, body: bytes, start: int, most: int, key: str | None
) -> tuple[Rows, _Keys, Any]:
    parts: list[Rows] = []
    keys: _Keys = []
    count = 0

    def take(records: list[Any]) -> None:
        nonlocal count
        if count + len(records) > most:
            raise LimitError(f"There are over {most:,} rows. Send them in parts.")
        parts.append(encode_records(schema, records, count + 1))
        keys.extend(_keys_in(schema, records, key))
        count += len(records)

    if (document := await parse_in_pieces(body, start, ("rows",), take)) is None:
        raise InputError("The body has 'rows' twice.")
    return await asyncio.to_thread(Rows.join, parts), keys, document.get("groups")


def read_file(
    data: bytes, schema: Schema, most: int, options: Mapping[str, str], key: str | None = None
) -> Upload:
    """A table or, for a model of signals, a waveform."""
    # Imported here, so that a worker which gets only JSON never loads the readers' libraries.
    from demur.app.tables.reading import open_upload, read_upload
    from demur.app.waveforms.trace import format_of
    from demur.app.waveforms.window import read_trace

    if schema.signal and format_of(data):
        extras = schema.names[schema.trace_width :]
        check_options(options, (*WAVEFORM_OPTIONS, *extras))
        samples, window = read_trace([data], schema, options)
        beside = {name: [options[name]] for name in extras if name in options}
        return encode(schema, {TRACE: samples[None]} | beside), window, []
    if key is None:
        return read_upload(data, schema, most, options), None, []
    source = open_upload(data, [*schema.names, key], most, options)
    source.narrow(schema, key)
    block, place = source.whole(most), Vocabulary(source.names).find(key)
    keys = () if place is None else source.reader.tidy_text(block, place, missing_words=False)
    return source.rows_of(block, schema), None, list(map(key_text, keys))


def _render(
    service: Service,
    loaded: LoadedModel,
    rows: Rows,
    scored: Scored,
    ids: Ids | None,
    switches: Switches,
    window: Window,
) -> Reply | Awaitable[Reply]:
    model = loaded.model
    head: dict[str, Any] = {"model": loaded.name, "version": loaded.number}
    if window:
        head["window"] = window
    step = _CHUNK // (loaded.outputs + 8) // (16 if switches.explain else 1) or 1
    has_extras = switches.explain or switches.columns or rows.unseen is not None
    if has_extras or len(rows.cells) > step:
        return _render_in_chunks(service, model, rows, scored, ids, switches, head, step)
    if not scored.rendered:  # the first of the requests that were scored together renders for all
        scored.rendered.extend(prediction_json.predictions(model, scored.decision, slice(None)))
    head["predictions"] = scored.rendered[scored.span]
    if ids:
        _add_ids(head["predictions"], ids, slice(None))
    return Reply([orjson.dumps(head)])


def _add_ids(items: list[dict[str, Any]], ids: Ids, own: slice) -> None:
    for field, values in ids.items():
        for item, value in zip(items, values[own], strict=True):
            item[field] = value


async def _render_in_chunks(
    service: Service,
    model: Model,
    rows: Rows,
    scored: Scored,
    ids: Ids | None,
    switches: Switches,
    head: dict[str, Any],
    step: int,
) -> Reply:
    """Other requests get a turn of the event loop after every `step` rows."""
    chunks = [orjson.dumps(head)[:-1] + b',"predictions":[']
    for start in range(0, len(rows), step):
        part = slice(start, min(start + step, len(rows)))
        items = await _render_rows(service, model, rows[part], scored.part(part), switches)
        if ids:
            _add_ids(items, ids, part)
        chunks.append(b"," * bool(start) + orjson.dumps(items)[1:-1])
        await asyncio.sleep(0)
    chunks.append(b"]}")
    return Reply(chunks if len(rows) > step else [b"".join(chunks)])


async def _render_rows(
    service: Service, model: Model, rows: Rows, scored: Scored, switches: Switches
) -> list[dict[str, Any]]:
    items = prediction_json.predictions(model, scored.decision, scored.span)
    prediction_json.add_unknown_categories(model, rows, items)
    if switches.explain:
        prediction_json.explain(model, rows, scored, items)
    for row, item in enumerate(items if switches.columns else ()):
        one = (rows[row : row + 1], scored.decision, scored.span.start + row)
        item["columns"] = await service.off_loop(prediction_json.weights, model, *one)
    return items


PREDICT = Protocol(_read_switches, _read_rows, _render)
