"""A worker's background thread that stores decisions and rows for review.

Requests that wait together share a commit, and an id is handed out only after that commit.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.errors import UnavailableError
from demur.app.registry import decision_logs, decisions, queues
from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.decisions import Decided
from demur.app.registry.queues import Entry

log = logging.getLogger("demur")

QUEUE_FULL, QUEUE_OFF, LOG_FULL, LOG_OFF = "queue_full", "queue_off", "log_full", "log_off"
UNAVAILABLE = "unavailable"
PATIENCE = 1.0  # seconds that a prediction waits for its rows to be stored
# And this much more for what the worker has in hand.
_SECONDS_PER_ROW, _SECONDS_PER_DECISION, _SECONDS_PER_BYTE = 2e-4, 5e-5, 2e-8
_GATHER_SECONDS, _QUIET_TURNS = 0.004, 6  # a request takes a few turns of the event loop to come


class Job(NamedTuple):
    """What one request has to store."""

    rejected: list[Entry]
    decided: Decided | None
    audits: dict[int, Entry]  # by row

    def seconds(self) -> float:
        entries = [*self.rejected, *self.audits.values()]
        contents = self.decided.contents if self.decided else ()
        size = sum(len(one.content) for one in entries) + sum(map(len, filter(None, contents)))
        rows = _SECONDS_PER_ROW * len(entries) + _SECONDS_PER_DECISION * len(contents)
        return rows + _SECONDS_PER_BYTE * size


class Stored(NamedTuple):
    review_ids: set[str]
    not_queued: str  # why the other rows were not
    decision_ids: list[str]  # of the request's first rows
    not_logged: str


NOTHING_STORED = Stored(set(), UNAVAILABLE, [], UNAVAILABLE)


class _Batch(NamedTuple):
    model: str
    jobs: list[Job]
    done: Future[list[Stored]]


class RegistryWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._gathering: dict[str, tuple[list[Job], asyncio.Task[list[Stored]]]] = {}
        self._backlog, self._stalled = 0.0, False

    def start(self) -> None:
        threading.Thread(target=self._work, name="registry_writer", daemon=True).start()

    def stop(self) -> None:
        self._batches.put(None)

    async def write(self, model: str, job: Job) -> Stored:
        """Never raises. After a timeout, later requests fail at once until the thread is free."""
        if self._stalled:
            return NOTHING_STORED
        if model not in self._gathering:
            self._gathering[model] = ([], asyncio.create_task(self._hand_over(model)))
        jobs, task = self._gathering[model]
        jobs.append(job)
        place = len(jobs) - 1
        return (await asyncio.shield(task))[place]

    async def _hand_over(self, model: str) -> list[Stored]:
        """Once no more jobs come: a commit costs as much as answering thirty requests."""
        jobs, deadline, quiet = self._gathering[model][0], time.monotonic() + _GATHER_SECONDS, 0
        while quiet < _QUIET_TURNS and time.monotonic() < deadline:
            before = len(jobs)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(jobs) == before else 0
        batch = _Batch(model, self._gathering.pop(model)[0], Future())
        seconds = sum(map(Job.seconds, batch.jobs))
        self._backlog += seconds
        self._batches.put(batch)
        try:
            async with asyncio.timeout(PATIENCE + self._backlog):
                return await asyncio.wrap_future(batch.done)
        except TimeoutError:
            self._stalled = True
            # A batch of no jobs, so that the thread is sure to clear the flag once it is free.
            self._batches.put(_Batch(model, [], Future()))
            return [NOTHING_STORED] * len(batch.jobs)
        finally:
            self._backlog -= seconds

    def _work(self) -> None:
        while True:
            taken = [self._batches.get()]
            taken += [self._batches.get() for _ in range(self._batches.qsize())]
            batches = [batch for batch in taken if batch and batch.jobs]
            for model in {batch.model for batch in batches}:
                self._commit(model, [batch for batch in batches if batch.model == model])
            self._stalled = False
            if None in taken:
                return

    def _commit(self, model: str, batches: list[_Batch]) -> None:
        try:
            with self._database.transaction(write=True) as connection:
                jobs, queue, settings = [job for b in batches for job in b.jobs], None, None
                if any(job.rejected or job.audits for job in jobs):
                    queue = queues.settings_of(connection, model, lock=True)
                if any(job.decided for job in jobs):
                    settings = decision_logs.settings_of(connection, model, lock=True)
                # The locks may have taken long. Callers who were told "unavailable" are left out.
                batches = [b for b in batches if b.done.set_running_or_notify_cancel()]
                jobs = [job for batch in batches for job in batch.jobs]
                results = _store(connection, model, queue, settings, jobs)
        except Exception as error:  # whatever happens, the predictions must be answered
            log.error("rows not stored", extra={"model": model, "error": cause_of(error)})
            results = [NOTHING_STORED] * sum(len(batch.jobs) for batch in batches)
        for _, jobs, done in batches:
            own, results = results[: len(jobs)], results[len(jobs) :]
            if done.running() or done.set_running_or_notify_cancel():
                done.set_result(own)


def cause_of(error: Exception) -> str:
    """For the service's log. Another error's message might quote a row."""
    return str(error) if isinstance(error, UnavailableError) else type(error).__name__


def _store(
    connection: sa.Connection,
    model: str,
    queue: queues.Queue | None,
    settings: decision_logs.Log | None,
    jobs: list[Job],
) -> list[Stored]:
    ids: list[list[str]] = [[] for _ in jobs]
    not_logged, not_queued, stored = LOG_OFF, QUEUE_OFF, set[str]()
    if settings and settings.enabled:
        decided = [job.decided for job in jobs if job.decided]
        issued = iter(decisions.append(connection, model, settings, decided))
        ids, not_logged = [next(issued) if job.decided else [] for job in jobs], LOG_FULL
    if queue:
        rejected = [entry for job in jobs for entry in job.rejected if queue.enabled]
        audits = {
            own[row]: entry
            for job, own in zip(jobs, ids, strict=True)
            for row, entry in job.audits.items()
            if row < len(own)
        }
        stored = queues.admit(connection, model, queue, [*rejected, *audits.values()])
        not_queued = QUEUE_FULL if queue.enabled else QUEUE_OFF
        links = [{"review_id": e.id, "decision_id": d} for d, e in audits.items() if e.id in stored]
        if links:
            connection.execute(t.audits.insert(), links)
    return [Stored(stored, not_queued, own, not_logged) for own in ids]
