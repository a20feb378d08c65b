"""POST /v1/models/{model}/predict: read the rows from JSON or from a file."""

import asyncio
import codecs
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from demur.app.api.inference import (
    SMALL_BODY,
    Parsed,
    PredictionRequest,
    Protocol,
    Switches,
    check_count,
)
from demur.app.api.json_bodies import parse_in_pieces, parse_json
from demur.app.api.predict_reply import Window, render
from demur.app.errors import MediaTypeError
from demur.app.registry.decisions import key_text
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.pooling import read_groups
from demur.app.serving.scored import Groups
from demur.app.serving.service import Service
from demur.app.serving.side_columns import SideColumns
from demur.app.tables.packing import may_unpack
from demur.app.tables.read_options import WAVEFORM_OPTIONS
from demur.core.data.cells import Vocabulary
from demur.core.data.encoding import encode, encode_records
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.traces import TRACE
from demur.core.data.validation import check_options
from demur.core.errors import InputError, LimitError, OptionError

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_JSON_OPTIONS = (*Switches._fields, "per")
_CACHED_PLACES = 64  # of side columns in lists, which would be slow to find anew for each row

_OPENS_WITH_ROWS = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_OPENS_LIKE_JSON = re.compile(rb"\s*([\[{]|$)")
# What `curl -d` and `fetch` send when no type is given, so these say nothing of the body.
_DEFAULT_TYPES = (b"application/x-www-form-urlencoded", b"text/plain")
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


class Upload(NamedTuple):
    """What was read from a file."""

    rows: Rows
    window: Window
    side_columns: SideColumns


class _JsonBody(NamedTuple):
    """What was read from a JSON body."""

    rows: Rows
    side_columns: SideColumns
    groups: Any  # its field "groups", not yet checked; None if it has none


def _read_switches(query: dict[str, str]) -> Switches:
    """Take the switches out of a query, which leaves `per` and the options for reading a file."""
    values = []
    for name, default in Switches._field_defaults.items():
        text = query.pop(name, str(default))
        value = _BOOLEANS.get(text.lower())
        if value is None:
            raise OptionError(f"{name} must be true or false, not {text[:40]!r}.")
        values.append(value)
    return Switches(*values)


async def _read_request(
    service: Service, loaded: LoadedModel, call: PredictionRequest, most: int, names: Sequence[str]
) -> Parsed[Window]:
    """Read at `most` so many rows, with any groups, and the side columns of these names.

    A small body is read at once. A large one is read in pieces or on a thread, so that it does not
    hold up other requests.
    """
    schema = loaded.model.schema
    window = listed_groups = None
    per = call.query.pop("per", None)
    if per is not None:
        names = [*names, per]
    body = call.body.removeprefix(codecs.BOM_UTF8)  # Windows programs put one at the start
    if is_json(call.headers.get(b"content-type", b""), body):
        check_options(call.query, _JSON_OPTIONS)
        if len(body) <= SMALL_BODY:
            rows, side, listed_groups = _read_json(schema, body, most, names)
        else:
            rows, side, listed_groups = await _read_long_json(service, schema, body, most, names)
    elif len(call.body) <= SMALL_BODY and not may_unpack(call.body):
        rows, window, side = _read_file_body(schema, call, most, names)
    else:
        call.admission.stop_if_client_leaves()
        rows, window, side = await service.off_loop(_read_file_body, schema, call, most, names)
    if per is not None or listed_groups is not None:
        return Parsed(rows, side, _groups(per, side, listed_groups, len(rows)), window)
    return Parsed(rows, side, None, window)


def _groups(per: str | None, side: SideColumns, listed_groups: Any, rows: int) -> Groups:
    """Return the groups of so many rows: the values of the column `per`, or the body's list."""
    if per is None:
        is_list = type(listed_groups) is list
        if not is_list or not {str, int, float}.issuperset(map(type, listed_groups)):
            raise InputError("groups must be a list, with a text or a number for each row.")
        return read_groups("group", listed_groups, rows)
    if listed_groups is not None:
        raise InputError("Give per or groups, and not both.")
    if rows and not any(side[per]):
        raise InputError(f"The rows have no column {per[:80]!r} to group them by.")
    return read_groups(per, side[per], rows)


def is_json(content_type: bytes, body: bytes) -> bool:
    """Say whether a body is one JSON document, or else a file, as JSON Lines are. Or refuse it."""
    content_type = content_type.lower()
    if not content_type or content_type.startswith(_DEFAULT_TYPES):
        return bool(_OPENS_LIKE_JSON.match(body))
    if content_type.startswith(_FILE_TYPES):
        return False
    if content_type.startswith(b"application/json"):
        return True
    raise MediaTypeError("Send application/json, text/csv, or a file as application/octet-stream.")


def _read_json(schema: Schema, body: bytes, most: int, names: Sequence[str]) -> _JsonBody:
    """Read at `most` so many rows of JSON in one go, with the side columns of these names."""
    document = parse_json(body)
    records = document.get("rows") if type(document) is dict else None
    if type(records) is not list:
        raise InputError('The body must be {"rows": [...]}, with an object or a list for each row.')
    check_count(len(records), most)
    rows = encode_records(schema, records)
    side = {name: _values_in(schema, records, name) for name in names}
    return _JsonBody(rows, side, document.get("groups"))


async def _read_long_json(
    service: Service, schema: Schema, body: bytes, most: int, names: Sequence[str]
) -> _JsonBody:
    """Read a long JSON body as `_read_json` does, while other requests go on.

    If the body opens with its rows, they are parsed in pieces. Any other is parsed on a thread.
    """
    opening = _OPENS_WITH_ROWS.match(body)
    if opening is None:
        return await service.off_loop(_read_json, schema, body, most, names)
    parts: list[Rows] = []
    side: dict[str, list[str | None]] = {name: [] for name in names}
    count = 0

    def take(records: list[Any]) -> None:
        """Encode the next piece of the rows, and note their side columns."""
        nonlocal count
        if count + len(records) > most:
            raise LimitError(f"There are over {most:,} rows. Send them in parts.")
        parts.append(encode_records(schema, records, count + 1))
        for name, values in side.items():
            values += _values_in(schema, records, name)
        count += len(records)

    document = await parse_in_pieces(body, opening.end(), ("rows",), take)
    if document is None:
        raise InputError("The body has 'rows' twice.")
    return _JsonBody(await asyncio.to_thread(Rows.join, parts), side, document.get("groups"))


def _values_in(schema: Schema, records: list[Any], name: str) -> list[str | None]:
    """Return each JSON row's value in a side column.

    A row that is a list has a value only if that is one of the columns that the model was given.
    """
    values = []
    for record in records:
        if type(record) is dict:
            values.append(key_text(record.get(name)))
        else:
            place = _place_in_list(schema, name, len(record))
            values.append(None if place is None else key_text(record[place]))
    return values


@lru_cache(maxsize=_CACHED_PLACES)
def _place_in_list(schema: Schema, name: str, width: int) -> int | None:
    """Return where a column stands in a row that is a list of this width, if it is there."""
    position = schema.positions.exact.get(name)
    if position is None:
        return schema.unused.get(name) if width == schema.full_width else None
    places = schema.places(width)
    return places[position] if places else None


def _read_file_body(
    schema: Schema, call: PredictionRequest, most: int, names: Sequence[str]
) -> Upload:
    """Read a request's body with `read_file`. If that fails on a lone line, blame `curl -d`."""
    is_one_line = not any(byte in call.body for byte in b"\n\r\0")
    try:
        upload = read_file(call.body, schema, most, call.query, names)
        if is_one_line and not len(upload.rows):
            raise InputError("There is a header but no rows.")
    except InputError as error:
        if is_one_line:
            raise type(error)(
                f"{error} With curl, send a file by --data-binary: -d drops its line breaks."
            ) from None
        raise
    return upload


def read_file(
    data: bytes, schema: Schema, most: int, options: Mapping[str, str], names: Sequence[str] = ()
) -> Upload:
    """Read a table of at `most` so many rows, with the side columns of these names.

    For a model of signals the file may be a waveform instead, which gives one row. `options` say
    how to read the file, and have a waveform's extra inputs.
    """
    # Imported here, so that a worker which gets only JSON never loads the readers' libraries.
    from demur.app.tables.reading import columns_of_numbers, open_upload, read_upload
    from demur.app.waveforms.trace import format_of
    from demur.app.waveforms.window import read_trace

    if schema.signal and format_of(data):
        extra_names = schema.names[schema.trace_width :]
        check_options(options, (*WAVEFORM_OPTIONS, *extra_names))
        samples, window = read_trace([data], schema, options)
        extras = {name: [options[name]] for name in extra_names if name in options}
        row = encode(schema, {TRACE: samples[None]} | extras)
        return Upload(row, window, {name: [key_text(options.get(name))] for name in names})
    if not names:
        return Upload(read_upload(data, schema, most, options), None, {})
    source = open_upload(
        data, [*schema.names, *names], most, options, columns_of_numbers(schema, names)
    )
    source.narrow(schema, *dict.fromkeys(names))
    block = source.whole(most)
    header = Vocabulary(source.names)
    side: dict[str, list[str | None]] = {name: [None] * block.height for name in names}
    for name in names:
        position = header.find(name)
        if position is not None:
            texts = source.reader.tidy_text(block, position, missing_words=False)
            side[name] = list(map(key_text, texts))
    return Upload(source.rows_of(block, schema), None, side)


PREDICT = Protocol(_read_switches, _read_request, render)
