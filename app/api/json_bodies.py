"""JSON within limits on its nesting and size, and a long array parsed a piece at a time."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import numpy as np
import orjson
from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import Response

from demur.app.errors import MalformedError
from demur.core.arrays import Array, Ints
from demur.core.errors import LimitError
from demur.core.kernels.jit import kernel

MAX_NESTING = 32
MAX_VALUES = 8_000_000  # in JSON that is parsed whole, where each takes far more than its text
MAX_CONTAINERS = 1_000_000
_PIECE = 8192  # bytes of JSON parsed between two turns of the event loop


def parse_json(data: bytes, offset: int = 0) -> Any:
    if len(data) > _PIECE or data.count(b"[") + data.count(b"{") > MAX_NESTING:
        values, containers = _survey(data, 0)[2:]
        if values > MAX_VALUES or containers > MAX_CONTAINERS:
            raise LimitError(
                f"The JSON holds over {MAX_VALUES:,} values or {MAX_CONTAINERS:,} lists and "
                "objects in one piece. Send it in parts."
            )
    return _loads(data, offset)


def _loads(data: bytes | memoryview, offset: int) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise MalformedError(
            f"The body is not valid JSON: {error.msg} near byte {offset + error.pos}. "
            "Write null for a missing value; NaN and Infinity are not JSON."
        ) from None


@kernel
def _scan(text: Array, cuts: Ints) -> tuple[int, int, int, int, int]:
    """Walk a JSON array from just after its `[`, noting a comma between items every so often.

    Returns the number of cuts (the last is the closing bracket), of commas between items, the
    deepest nesting, and the commas and containers at all depths. There are no cuts if the array
    never closes.
    """
    depth = deepest = commas = count = last = values = containers = 0
    quoted = escaped = False
    for i in range(len(text)):
        byte = text[i]
        if quoted:
            quoted = escaped or byte != 34
            escaped = not escaped and byte == 92
        elif byte == 34:
            quoted = True
        elif byte | 32 == 123:  # [ and {
            depth, containers = depth + 1, containers + 1
            deepest = max(deepest, depth)
        elif byte | 32 == 125:
            depth -= 1
            if depth < 0:
                cuts[count] = i
                return count + 1, commas, deepest, values, containers
        elif byte == 44:
            values, commas = values + 1, commas + (depth == 0)
            if depth == 0 and i - last >= _PIECE:
                cuts[count], count, last = i, count + 1, i
    return 0, commas, deepest, values, containers


def _survey(data: bytes | memoryview, start: int) -> tuple[Ints, int, int, int]:
    """The cuts, and the counts of items, values and containers. Deep nesting is refused."""
    cuts = np.empty(len(data) // _PIECE + 2, np.int64)
    text = np.frombuffer(data, np.uint8, offset=start)
    count, commas, deepest, values, containers = _scan(text, cuts)
    if deepest > MAX_NESTING:
        raise LimitError(f"The JSON nests more than {MAX_NESTING} levels deep.")
    return cuts[:count], commas + 1, values, containers


class LongArray:
    """A JSON array inside a large body, to parse a piece at a time.

    One call of a JSON parser would hold the GIL, and so every other request, until it ended.
    """

    def __init__(self, data: bytes, start: int) -> None:
        """`start` is just after the opening bracket."""
        cuts, self.length = _survey(data, start)[:2]  # the length is an upper bound
        if not len(cuts):
            raise MalformedError("The body is not valid JSON: an array never closes.")
        self._data, self._start = data, start
        self._cuts: list[int] = (cuts + start).tolist()

    def outside(self) -> Any:
        """The rest of the body, with this array empty."""
        return parse_json(self._data[: self._start] + self._data[self._cuts[-1] :])

    def pieces(self) -> Iterator[list[Any]]:
        start = self._start
        for end in self._cuts:
            parse = _loads if end - start < MAX_CONTAINERS else parse_json
            items = parse(b"[%b]" % self._data[start:end], start - 1)
            if not items and len(self._cuts) > 1:
                raise MalformedError(f"The body is not valid JSON: a stray comma near byte {end}.")
            yield items
            start = end + 1


def warm_scanner() -> None:
    """Compile or load the kernel, so that no request waits for it."""
    _survey(b"[]", 1)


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
