"""Where a request is scored: on the event loop, or on a thread."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.remote import RemoteAsker
from demur.core.data.rows import Rows


class RequestScorer:
    def __init__(self, compute_pool: ThreadPoolExecutor, ask: RemoteAsker) -> None:
        self._compute_pool, self.ask = compute_pool, ask
        self._remote_pool = ThreadPoolExecutor(32, "remote")

    def score(
        self, loaded: LoadedModel, rows: Rows, relayed: bool, explain: bool, counted: bool
    ) -> Awaitable[Scored]:
        """A relayed request asks no remote ensembles, so that servers cannot ask in a circle."""
        # A row with an unknown category is scored again for each value that it could stand for.
        ordinary = counted and not relayed and not explain  # only such are merged
        if ordinary and len(rows.cells) <= loaded.loop_rows and rows.unseen is None:
            return loaded.score_soon(rows)
        return self._score_on_thread(loaded, rows, None if relayed else self.ask, explain, counted)

    async def _score_on_thread(
        self, loaded: LoadedModel, rows: Rows, ask: RemoteAsker | None, explain: bool, counted: bool
    ) -> Scored:
        """Block by block, so that other requests get turns, and a cancelled one stops."""
        pool = self._compute_pool if loaded.loop_rows else self._remote_pool
        run = partial(asyncio.get_running_loop().run_in_executor, pool)
        whole = loaded.model.scorer.remote or len(rows) <= loaded.block_rows
        *blocks, last = [rows] if whole else rows.blocks(loaded.block_rows)
        answers = [await run(loaded.answer, block, ask, explain) for block in blocks]
        scored: Scored = await run(
            lambda: loaded.decide(rows, [*answers, loaded.answer(last, ask, explain)], counted)
        )
        return scored
