"""JSON within limits on its nesting and size, and a long array parsed a piece at a time."""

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

MAX_NESTING = 32
MAX_VALUES = 8_000_000  # in JSON that is parsed whole, where each takes far more than its text
MAX_CONTAINERS = 1_000_000
_PIECE = 8192  # bytes of JSON parsed between two turns of the event loop
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_SQUARE = bytes.maketrans(b"{}", b"[]")
_STEPS = bytes.maketrans(b"[]", b"\x01\xff")  # 1 and -1 as int8
_ITEM_ENDS = {
    b"[[": re.compile(rb"\]\s*\]\s*,(?=\s*\[)"),
    b"[": re.compile(rb"\]\s*,(?=\s*\[)"),
    b"{": re.compile(rb"\}\s*,(?=\s*\{)"),
}
_COMMA = re.compile(b",")
_TAKEN = "items taken in pieces"


def parse_json(data: bytes, offset: int = 0) -> Any:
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
    """Checked before parsing, since 60 MB of `[],` would take gigabytes as Python objects."""
    if len(data) <= MAX_VALUES and data.count(b"[") + data.count(b"{") <= MAX_NESTING:
        return
    marks = _structure(data)
    if marks.count(b",") > MAX_VALUES or marks.count(b"[") > MAX_CONTAINERS:
        raise LimitError(
            f"The JSON holds over {MAX_VALUES:,} values or {MAX_CONTAINERS:,} lists and "
            "objects in one piece. Send it in parts."
        )
    steps = np.frombuffer(marks.translate(_STEPS, b","), np.int8)
    # int8 is enough, since the depth passes the limit before it can overflow.
    if steps.cumsum(dtype=np.int8).max(initial=0) > MAX_NESTING:
        raise LimitError(f"The JSON nests more than {MAX_NESTING} levels deep.")


def _structure(data: bytes) -> bytes:
    """The commas and brackets outside strings, with braces as brackets."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    data = data.translate(_SQUARE, _NOT_STRUCTURE)
    if b'"' not in data:
        return data
    marks = np.frombuffer(data, np.uint8)
    return marks[~np.logical_xor.accumulate(marks == ord('"'))].tobytes().translate(None, b'"')


async def parse_in_pieces(
    data: bytes, start: int, path: tuple[str | int, ...], take: Callable[[list[Any]], None]
) -> Any | None:
    """Hand `take` the items of the array whose bracket ends at `start`, and return the document.

    None if that array turns out not to be the one at `path`. One call of the parser would hold
    every value in memory, and the GIL, and so every other request, until it ended.
    """
    first = b"".join(data[start : start + 256].split())
    item_end = _ITEM_ENDS.get(first[:2]) or _ITEM_ENDS.get(first[:1], _COMMA)
    at, size, step = start, _PIECE, 1
    while cut := item_end.search(data, at + size):
        piece = b"[%b]" % data[at : cut.end() - 1]
        _check_limits(piece)
        try:
            items = orjson.loads(piece)  # succeeds only if the cut is between two items
        except orjson.JSONDecodeError as error:
            if error.pos < len(error.doc) - 1:
                break  # at the array's end, or at a fault that the last parse will report
            size, step = cut.end() - at + step, 2 * step  # the next few cuts, then ever further
        else:
            take(items)
            at, size, step = cut.end(), _PIECE, 1
        await asyncio.sleep(0)
    head = data[:start] + orjson.dumps(_TAKEN) + b"," if at > start else data[:start]
    document = await asyncio.to_thread(parse_json, head + data[at:], at - len(head))
    try:
        rest = reduce(getitem, path, document)
    except (LookupError, TypeError):
        return None
    if type(rest) is not list or (at > start and rest[:1] != [_TAKEN]):
        return None
    take(rest[at > start :])
    return document


class _BoundedRequest(Request):
    async def json(self) -> Any:
        return await asyncio.to_thread(parse_json, await self.body())


class BoundedRoute(APIRoute):
    """A FastAPI route whose JSON is held to the same limits as a prediction's."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            return await handle(_BoundedRequest(request.scope, request.receive))

        return bounded
