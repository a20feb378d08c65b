"""Parsing JSON within limits on its nesting and size, and a long array a piece at a time."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import orjson
from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import Response

from demur.app.errors import MalformedError
from demur.core.errors import LimitError

MAX_NESTING = 32  # far deeper than any request needs
# These two hold for JSON that is parsed whole, where an object takes far more memory than its text.
MAX_VALUES = 8_000_000
MAX_CONTAINERS = 1_000_000  # lists and objects

_PIECE_BYTES = 8192  # parsed between two turns of the event loop, so that others wait little
_PEEK_BYTES = 256  # looked at to see how an array's first item opens, even if it is indented

# Tables for `bytes.translate`.
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_BRACKETS_TO_STEPS = bytes.maketrans(b"[]", b"\x01\xff")  # 1 and -1 as int8

# What the gap between two items of an array looks like, by how the first item opens.
_ITEM_ENDS = {
    b"[[": re.compile(rb"\]\s*\]\s*,(?=\s*\[)"),
    b"[": re.compile(rb"\]\s*,(?=\s*\[)"),
    b"{": re.compile(rb"\}\s*,(?=\s*\{)"),
}
_COMMA = re.compile(b",")  # the gap between plain values
_PLACEHOLDER = "items taken in pieces"


def parse_json(data: bytes, offset: int = 0) -> Any:
    """Parse JSON, unless it is too large or too deeply nested.

    `offset` is added to the position that an error reports, for data that is part of a body.
    """
    _check_limits(data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise MalformedError(
            f"The body is not valid JSON: {error.msg} near byte {offset + error.pos}. "
            "Write null for a missing value; NaN and Infinity are not JSON. "
            "Send JSON Lines as application/jsonl."
        ) from None


def _check_limits(data: bytes) -> None:
    """Raise a `LimitError` if the JSON has too many values or containers, or nests too deeply.

    This comes before parsing, since 60 MB of `[],` would take gigabytes as Python objects.
    """
    if len(data) <= MAX_VALUES and data.count(b"[") + data.count(b"{") <= MAX_NESTING:
        return  # it is too small to pass any limit
    marks = _structure(data)
    if marks.count(b",") > MAX_VALUES or marks.count(b"[") > MAX_CONTAINERS:
        raise LimitError(
            f"The JSON holds over {MAX_VALUES:,} values or {MAX_CONTAINERS:,} lists and "
            "objects in one piece. Send it in parts."
        )
    steps = np.frombuffer(marks.translate(_BRACKETS_TO_STEPS, b","), np.int8)
    # int8 is enough, since the depth passes the limit before it can overflow.
    if steps.cumsum(dtype=np.int8).max(initial=0) > MAX_NESTING:
        raise LimitError(f"The JSON nests more than {MAX_NESTING} levels deep.")


def _structure(data: bytes) -> bytes:
    """Return the JSON's commas and brackets that are outside strings, with braces as brackets."""
    if b"\\" in data:  # drop escapes, so that every quote left opens or closes a string
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    data = data.translate(_BRACES_TO_BRACKETS, _NOT_STRUCTURE)
    if b'"' not in data:
        return data
    marks = np.frombuffer(data, np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    return marks[~in_string].tobytes().translate(None, b'"')


async def parse_in_pieces(
    data: bytes, start: int, path: tuple[str | int, ...], take: Callable[[list[Any]], None]
) -> Any | None:
    """Parse a document, and pass the items of its one long array to `take`, a list at a time.

    That array's opening bracket is just before `data[start]`, and `path` is the keys and indices
    that should lead to it. Return the document, in which that array may be incomplete. Return
    None if `path` leads elsewhere, and then what was taken must be discarded.

    One call of the parser would hold every value in memory, and would hold the GIL, and so every
    other request, until it ended.
    """
    opening = b"".join(data[start : start + _PEEK_BYTES].split())
    item_end = _ITEM_ENDS.get(opening[:2]) or _ITEM_ENDS.get(opening[:1], _COMMA)
    position = start  # of the first item that has not been taken
    min_length = _PIECE_BYTES
    skip = 1
    while cut := item_end.search(data, position + min_length):
        piece = b"[%b]" % data[position : cut.end() - 1]
        _check_limits(piece)
        try:
            items = orjson.loads(piece)  # succeeds only if the cut is between two items
        except orjson.JSONDecodeError as error:
            if error.pos < len(error.doc) - 1:
                break  # at the array's end, or at a fault that the last parse will report
            # The cut is inside an item. Try the next few cuts, and then ever further ones.
            min_length = cut.end() - position + skip
            skip *= 2
        else:
            take(items)
            position = cut.end()
            min_length = _PIECE_BYTES
            skip = 1
        await asyncio.sleep(0)

    # Parse the rest, with a placeholder for the items taken. It shows which array they were in.
    took_pieces = position > start
    head = data[:start]
    if took_pieces:
        head += orjson.dumps(_PLACEHOLDER) + b","
    document = await asyncio.to_thread(parse_json, head + data[position:], position - len(head))
    try:
        remaining = reduce(getitem, path, document)
    except (LookupError, TypeError):
        return None
    if type(remaining) is not list or (took_pieces and remaining[:1] != [_PLACEHOLDER]):
        return None
    first_untaken = 1 if took_pieces else 0
    take(remaining[first_untaken:])
    return document


class _BoundedRequest(Request):
    """A request whose JSON is parsed within the limits."""

    async def json(self) -> Any:
        """Return the parsed body. It is parsed in a thread, off the event loop."""
        return await asyncio.to_thread(parse_json, await self.body())


class BoundedRoute(APIRoute):
    """A FastAPI route whose JSON is held to the same limits as a prediction's."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return FastAPI's handler, wrapped so that it is given a `_BoundedRequest`."""
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            return await handle(_BoundedRequest(request.scope, request.receive))

        return bounded
