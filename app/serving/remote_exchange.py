"""Ask a remote ensemble about rows in requests that it takes, so that a refused row fails alone.

A server may refuse a request because it is too large, because of how it spells missing values, or
because of one row in it. An `Exchange` tries smaller requests and the other spelling to find out.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.app.serving.remote_protocols import (
    PROTOCOLS,
    RemoteError,
    request_naming_output,
    with_nan_for_null,
)
from demur.core.arrays import Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.remote import Remote

REFUSAL_STATUSES = (400, 413, 422, 500)  # what servers answer when a model will not take some rows

_BATCH_LIMIT = re.compile(rb"batch-size must be <= ([1-9][0-9]{0,8})")  # Triton's words
_DEFAULT_BATCH_ROWS = 1000  # keeps a request and its reply of moderate size
_MOST_REFUSALS = 24  # after so many without any answer, the fault is the server's and not a row's
_INCOMPLETE_ROWS_TRIED = 6  # a model that refuses so many, and answers none, takes no such rows
_CONCURRENT_REQUESTS = 4  # overlaps the waiting, without flooding the other server


class RefusalError(RemoteError):
    """A request that the server would not take, although it may take some of its rows."""

    def __init__(self, status: int, reply: bytes) -> None:
        """Set `batch_limit` to the most rows that the reply allows in a request, or to None."""
        super().__init__(f"it answered with status {status}")
        match = _BATCH_LIMIT.search(reply)
        self.batch_limit = int(match[1]) if match else None


@dataclass
class Dialect:
    """What a server has shown about the requests that it takes. It is kept between exchanges."""

    batch_rows: int = _DEFAULT_BATCH_ROWS
    # MLServer takes a missing value only as null, and Triton only as NaN.
    missing_as_nan: bool = False


class Exchange:
    """All the requests that it takes to ask a remote ensemble about some rows.

    After `run`, the answers are in `means` [rows, outputs] and `variance` [rows]. They are NaN for
    the rows that the server refused, which `refused_rows` counts. A row is called *incomplete* if
    it lacks a value that the ensemble reads.
    """

    def __init__(
        self,
        remote: Remote,
        schema: Schema,
        rows: Rows,
        dialect: Dialect,
        post: Callable[[str, Any], Awaitable[Any]],
    ) -> None:
        """Prepare to ask about rows in `schema`. `post(path, body)` sends a request as JSON."""
        self._remote = remote
        self._schema = schema
        self._rows = rows
        self._dialect = dialect
        self._post = post
        sent_cells = rows.cells[:, schema.locate(remote.schema)]
        self._incomplete = np.asarray(np.isnan(sent_cells).any(axis=1))
        self._answered = np.zeros(len(rows), np.bool_)
        self._refused_requests = 0
        self._incomplete_refusals = 0
        self.refused_rows = 0
        self.means = np.full((len(rows), remote.target.outputs), np.nan)
        self.variance = np.full(len(rows), np.nan)

    async def run(self) -> None:
        """Ask about all the rows, the complete ones first, within the ensemble's timeout."""
        # Blocking calls time out per read, so a server that drips bytes could hold one for ever.
        async with asyncio.timeout(self._remote.timeout):
            await self._ask_in_batches(np.argsort(self._incomplete, kind="stable"))

    async def _ask_in_batches(self, positions: Ints) -> None:
        """Ask about the rows at these positions in batches, several at a time.

        The first batch goes alone, since its reply may show how the others must be sent.
        """
        first_batch, rest = np.split(positions, [self._dialect.batch_rows])
        await self._ask(first_batch)
        if not len(rest):
            return
        size = self._dialect.batch_rows
        waiting_batches = (rest[start : start + size] for start in range(0, len(rest), size))

        async def ask_until_done() -> None:
            """Take batches from the iterator that all the tasks share, until none is left."""
            for batch in waiting_batches:
                await self._ask(batch)

        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_CONCURRENT_REQUESTS):
                    tasks.create_task(ask_until_done())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _ask(self, positions: Ints) -> None:
        """Ask about some rows in one request, and in smaller ones if the server refuses it.

        The refusal is raised if the server has answered nothing and seems to refuse everything.
        """
        try:
            await self._send_in_either_spelling(positions)
        except RefusalError as refusal:
            self._refused_requests += 1
            if refusal.batch_limit and refusal.batch_limit < len(positions):
                self._dialect.batch_rows = refusal.batch_limit
                await self._ask_in_batches(positions)
                return
            is_last_row = self.refused_rows + 1 == len(self._rows)
            is_hopeless = is_last_row or self._refused_requests >= _MOST_REFUSALS
            if is_hopeless and not self._answered.any():
                raise
            await self._ask_in_two_parts(positions)

    async def _ask_in_two_parts(self, positions: Ints) -> None:
        """Split rows that were refused together and ask about each part, or give them up.

        Complete rows, which come first, are split from incomplete ones. Otherwise the rows are
        halved. A single row is given up, and so are incomplete rows if the model never takes any.
        """
        incomplete = self._incomplete[positions]
        takes_no_incomplete_rows = (
            self._incomplete_refusals >= _INCOMPLETE_ROWS_TRIED
            and not self._answered[self._incomplete].any()
        )
        if len(positions) == 1 or (incomplete.all() and takes_no_incomplete_rows):
            if incomplete.all():
                self._incomplete_refusals += 1
            self.refused_rows += len(positions)
            return
        is_mixed = incomplete.any() and not incomplete.all()
        first_size = np.count_nonzero(~incomplete) if is_mixed else len(positions) // 2
        await self._ask(positions[:first_size])
        await self._ask(positions[first_size:])

    async def _send_in_either_spelling(self, positions: Ints) -> None:
        """Send some rows, and if they are refused, try the other spelling of missing values.

        The Open Inference Protocol leaves open whether that is null or NaN. If the second spelling
        works, the dialect remembers it.
        """
        missing_as_nan = self._dialect.missing_as_nan
        try:
            await self._send(positions, missing_as_nan)
        except RefusalError as refusal:
            spelling_matters = self._remote.protocol == "oip" and self._incomplete[positions].any()
            if refusal.batch_limit or not spelling_matters:
                raise
            await self._send(positions, not missing_as_nan)
            self._dialect.missing_as_nan = not missing_as_nan

    async def _send(self, positions: Ints, missing_as_nan: bool) -> None:
        """Send the rows at these positions in one request, and store the answers."""
        remote = self._remote
        protocol = PROTOCOLS[remote.protocol]
        path, body = protocol.write_request(remote, self._schema, self._rows[positions])
        if missing_as_nan and remote.protocol == "oip":
            body = with_nan_for_null(body)
        reply = await self._post(path, body)
        second_body = request_naming_output(remote, body, reply)
        if second_body is not None:
            reply = await self._post(path, second_body)
        means, variance = protocol.read_reply(remote, reply, len(positions))
        self.means[positions] = means
        self.variance[positions] = variance
        self._answered[positions] = True
