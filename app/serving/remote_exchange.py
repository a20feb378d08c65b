"""Ask a remote ensemble about rows in requests that it takes, so that a refused row fails alone."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.app.serving.remote_protocols import PROTOCOLS, RemoteError, to_name_output, with_nan
from demur.core.arrays import Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.remote import Remote

REFUSALS = (400, 413, 422, 500)  # what servers answer when a model will not take some rows

_BATCH_LIMIT = re.compile(rb"batch-size must be <= ([1-9][0-9]{0,8})")  # Triton's words
_PATIENCE = 24  # refusals before any answer, after which the fault is not the rows'
_GAPS_TRIED = 6  # rows
_AT_ONCE = 4  # requests


class RefusalError(RemoteError):
    def __init__(self, status: int, reply: bytes) -> None:
        super().__init__(f"it answered with status {status}")
        stated = _BATCH_LIMIT.search(reply)
        self.batch_limit = int(stated[1]) if stated else None


@dataclass
class Dialect:
    """What a server has shown of itself, which the protocol leaves open."""

    batch: int = 1000  # rows in a request
    nan: bool = False  # MLServer takes a gap only as null, and Triton only as NaN


class Exchange:
    def __init__(
        self,
        remote: Remote,
        schema: Schema,
        rows: Rows,
        dialect: Dialect,
        post: Callable[[str, Any], Awaitable[Any]],
    ) -> None:
        self._remote, self._schema, self._rows = remote, schema, rows
        self._dialect, self._post = dialect, post
        self._gaps = np.asarray(np.isnan(rows.cells[:, schema.locate(remote.schema)]).any(axis=1))
        self._answered = np.zeros(len(rows), np.bool_)
        self._refusals = self._gaps_refused = self.refused = 0
        self.means = np.full((len(rows), remote.target.outputs), np.nan)
        self.variance = np.full(len(rows), np.nan)

    async def run(self) -> None:
        # Blocking calls time out per read, so a server that drips bytes could hold one for ever.
        async with asyncio.timeout(self._remote.timeout):
            await self._ask_all(np.argsort(self._gaps, kind="stable"))

    async def _ask_all(self, which: Ints) -> None:
        """The first batch goes alone, since it may show how the others must be sent."""
        first, rest = np.split(which, [self._dialect.batch])
        await self._ask(first)
        size = self._dialect.batch
        batches = (rest[at : at + size] for at in range(0, len(rest), size))

        async def work() -> None:
            for batch in batches:
                await self._ask(batch)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE * bool(len(rest))):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _ask(self, which: Ints) -> None:
        try:
            await self._in_either_spelling(which)
        except RefusalError as refusal:
            self._refusals += 1
            if (limit := refusal.batch_limit) and limit < len(which):
                self._dialect.batch = limit
                return await self._ask_all(which)
            hopeless = self._refusals >= _PATIENCE or self.refused + 1 == len(self._rows)
            if hopeless and not self._answered.any():
                raise
            await self._ask_apart(which)

    async def _ask_apart(self, which: Ints) -> None:
        """Complete rows first. A model that keeps refusing rows with gaps takes none of them."""
        gaps = self._gaps[which]
        takes_none = self._gaps_refused >= _GAPS_TRIED and not self._answered[self._gaps].any()
        if len(which) == 1 or (gaps.all() and takes_none):
            self._gaps_refused += int(gaps.all())
            self.refused += len(which)
            return
        for part in np.split(which, [(~gaps).sum() if 0 < gaps.mean() < 1 else len(which) // 2]):
            await self._ask(part)

    async def _in_either_spelling(self, which: Ints) -> None:
        nan = self._dialect.nan
        try:
            await self._send(which, nan)
        except RefusalError as refusal:
            if refusal.batch_limit or self._remote.protocol != "oip" or not self._gaps[which].any():
                raise
            await self._send(which, not nan)
            self._dialect.nan = not nan

    async def _send(self, which: Ints, nan: bool) -> None:
        remote, (write, read) = self._remote, PROTOCOLS[self._remote.protocol]
        path, body = write(remote, self._schema, self._rows[which])
        body = with_nan(body) if nan and remote.protocol == "oip" else body
        reply = await self._post(path, body)
        if named := to_name_output(remote, body, reply):
            reply = await self._post(path, named)
        self.means[which], self.variance[which] = read(remote, reply, len(which))
        self._answered[which] = True
