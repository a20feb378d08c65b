"""A prediction's body as rows."""

import asyncio
import codecs
import re
from typing import Any

from demur.app.api.exchange import SMALL_BODY, Call
from demur.app.api.json_bodies import LongArray, parse_json
from demur.app.api.limits import check_count
from demur.app.errors import MalformedError, MediaTypeError
from demur.app.serving.service import Service
from demur.app.serving.uploads import Upload, read_file
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.errors import InputError

_ROWS = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')

_OPENING = re.compile(rb"\s*([\[{]|$)")
_ONE_LINE = re.compile(rb"[^\[{\n\r\0][^\n\r\0]*+")
_JSON = b"application/json"
_UNSAID = (b"application/x-www-form-urlencoded", b"text/plain")  # from curl -d, and from fetch
_JSON_LINES = b"application/jsonl"
_FILES = (
    _JSON_LINES,
    b"text/csv",
    b"text/tab-",
    b"audio/",
    b"application/csv",
    b"application/octet-stream",
    b"application/vnd.",
    b"application/x-",
)


async def read_rows(service: Service, schema: Schema, call: Call, most: int) -> Upload:
    body = call.body.removeprefix(codecs.BOM_UTF8)  # as Windows saves a file
    kind = call.headers.get(b"content-type", _UNSAID[0]).lower()
    if kind.startswith(_UNSAID):
        kind = _JSON if _OPENING.match(body) else b"text/csv"
    if kind.startswith(_JSON) and not kind.startswith(_JSON_LINES):
        if len(body) <= SMALL_BODY:
            return _read_json(schema, body, most), None
        if opening := _ROWS.match(body):
            return await _read_long(schema, body, opening.end(), most), None
        return await service.off_loop(_read_json, schema, body, most), None
    if not kind.startswith(_FILES):
        raise MediaTypeError("Send rows as application/json or text/csv.")
    if _ONE_LINE.fullmatch(body) and "header_row" not in call.query:
        raise MalformedError(
            "The body is neither JSON nor a header with rows under it. With curl, send a file by "
            "--data-binary: -d drops its line breaks."
        )
    # A workbook, Parquet or a trace holds zero bytes, and may unpack to far more than it seems.
    if len(body) <= SMALL_BODY and b"\0" not in body:
        return read_file(call.body, schema, most, call.query)
    return await service.off_loop(read_file, call.body, schema, most, call.query)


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
