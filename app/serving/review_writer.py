"""A worker's background thread that stores rejected rows and erases expired ones.

Requests that wait together share a commit, and an id is handed out only after that commit.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from demur.app.errors import UnavailableError
from demur.app.registry import queues
from demur.app.registry.database import Database
from demur.app.registry.queues import Entry

log = logging.getLogger("demur")

FULL, OFF, UNAVAILABLE = "queue_full", "queue_off", "unavailable"
PATIENCE = 1.0  # seconds that a prediction waits for its rows to be stored
_SECONDS_PER_ROW, _SECONDS_PER_BYTE = 2e-4, 2e-8  # and this much more for a large request
_SWEEP_SECONDS = 60.0


class WriteResult(NamedTuple):
    stored: set[str]
    why_not: str  # why the other rows were not stored


class _Job(NamedTuple):
    model: str
    entries: list[Entry]
    done: Future[WriteResult]


class ReviewWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._stalled = False

    def start(self) -> None:
        threading.Thread(target=self._work, name="review_writer", daemon=True).start()

    def stop(self) -> None:
        self._jobs.put(None)

    async def write(self, model: str, entries: list[Entry]) -> WriteResult:
        """Never raises. After a timeout, later requests fail at once until the thread is free."""
        if not self._stalled:
            job = _Job(model, entries, Future())
            extra = sum(_SECONDS_PER_ROW + _SECONDS_PER_BYTE * len(e.content) for e in entries)
            self._jobs.put(job)
            try:
                return await asyncio.wait_for(asyncio.wrap_future(job.done), PATIENCE + extra)
            except TimeoutError:
                self._stalled = True
                # A job of no rows, so that the thread is sure to clear the flag once it is free.
                self._jobs.put(_Job(model, [], Future()))
        return WriteResult(set(), UNAVAILABLE)

    def _work(self) -> None:
        sweep_at = 0.0
        while True:
            if time.monotonic() >= sweep_at:
                self._sweep()
                sweep_at = time.monotonic() + _SWEEP_SECONDS
            taken = []
            with suppress(Empty):
                taken.append(self._jobs.get(timeout=_SWEEP_SECONDS))
            taken += [self._jobs.get() for _ in range(self._jobs.qsize())]
            jobs = [job for job in taken if job and job.entries]
            for model in {job.model for job in jobs}:
                self._store(model, [job for job in jobs if job.model == model])
            self._stalled = False
            if None in taken:
                return

    def _sweep(self) -> None:
        try:
            queues.sweep(self._database)
        except Exception as error:  # the next sweep will do it
            log.error("expired rows not erased", extra={"error": str(error)})

    def _store(self, model: str, jobs: list[_Job]) -> None:
        try:
            with self._database.transaction(write=True) as connection:
                queue = queues.settings_of(connection, model, lock=True)
                # The lock may have taken long. Callers who were told "not queued" are left out.
                jobs = [job for job in jobs if job.done.set_running_or_notify_cancel()]
                entries = [entry for job in jobs for entry in job.entries if queue.enabled]
                stored = queues.admit(connection, model, queue, entries)
            result = WriteResult(stored, FULL if queue.enabled else OFF)
        except Exception as error:  # whatever happens, the predictions must be answered
            cause = str(error) if isinstance(error, UnavailableError) else type(error).__name__
            log.error("rows not queued", extra={"model": model, "error": cause})
            result = WriteResult(set(), UNAVAILABLE)
        for job in jobs:
            if job.done.running() or job.done.set_running_or_notify_cancel():
                job.done.set_result(result)
