"""Choose where a request is scored: on the event loop with others, or alone on a thread."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor

from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.remote import RemoteAsker
from demur.app.serving.scored import Groups, Scored
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers

_REMOTE_THREADS = 32  # they mostly wait for other servers, so there can be more than cores


class RequestScorer:
    """Scores the requests of one worker, and decides on them."""

    def __init__(self, compute_pool: ThreadPoolExecutor, ask: RemoteAsker) -> None:
        """Score large requests on `compute_pool`, and reach remote ensembles through `ask`."""
        self._compute_pool = compute_pool
        self._remote_pool = ThreadPoolExecutor(_REMOTE_THREADS, "remote")
        self._ask = ask

    def score(
        self,
        loaded: LoadedModel,
        rows: Rows,
        groups: Groups | None,
        *,
        ask_remotes: bool,
        every_ensemble: bool,
        counted: bool,
    ) -> Awaitable[Scored]:
        """Score a request's rows, and decide on each of them, or on each of `groups`.

        With `every_ensemble`, the cascade stops no row early. Rows that are `counted` show in the
        metrics. Groups are always pooled from every local ensemble, and from no remote one.
        """
        # Requests can be merged only if they all want the same, which is the usual.
        usual = groups is None and counted and ask_remotes and not every_ensemble
        # A row with an unknown category is scored again for each value that it could stand for.
        is_quick = len(rows.cells) <= loaded.loop_rows
        if usual and is_quick and not rows.has_unlisted_text(loaded.model.schema):
            return loaded.score_soon(rows)
        if usual and is_quick and loaded.has_little_text(rows):
            return loaded.score_in_turn(rows, self._compute_pool)
        ask = self._ask if ask_remotes else None
        return self._score_on_thread(loaded, rows, groups, ask, every_ensemble, counted)

    async def _score_on_thread(
        self,
        loaded: LoadedModel,
        rows: Rows,
        groups: Groups | None,
        ask: RemoteAsker | None,
        every_ensemble: bool,
        counted: bool,
    ) -> Scored:
        """Score a block at a time, so that other requests get turns and a cancelled one stops."""
        loop = asyncio.get_running_loop()
        # A model that is never scored on the loop must not hold up the one thread for large work.
        threads = self._compute_pool if loaded.loop_rows else self._remote_pool
        # A remote ensemble is asked once for the whole request.
        blocks = [rows] if loaded.model.scorer.remote else loaded.blocks(rows)

        def answer(block: Rows) -> Answers:
            """Return the ensembles' answers to a block of the rows."""
            if groups is None:
                return loaded.answer(block, ask, every_ensemble)
            return loaded.model.answers_to_pool(block)

        earlier_answers = [
            await loop.run_in_executor(threads, answer, block) for block in blocks[:-1]
        ]

        def finish() -> Scored:
            """Score the last block and decide, which saves a small request a second hand-over."""
            answers = answer(blocks[-1])
            if earlier_answers:
                answers = Answers.join([*earlier_answers, answers])
            return loaded.decide(rows, answers, groups, counted)

        return await loop.run_in_executor(threads, finish)
