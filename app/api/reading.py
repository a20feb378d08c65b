"""A prediction's body as rows."""

import asyncio
import codecs
import re
from typing import Any

from demur.app.api.inference import SMALL_BODY, SWITCHES, PredictionRequest
from demur.app.api.json_bodies import parse_in_pieces, parse_json
from demur.app.api.limits import check_count
from demur.app.errors import MediaTypeError
from demur.app.serving.service import Service
from demur.app.serving.uploads import Upload, read_file
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.validation import check_options
from demur.core.errors import InputError, LimitError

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
