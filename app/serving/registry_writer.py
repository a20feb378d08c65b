"""A worker's background thread that stores decisions, and rows for review.

Requests that wait together share a commit, and an id is handed out only after that commit.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.errors import UnavailableError
from demur.app.registry import decision_logs, decisions, queues, tables, tallies
from demur.app.registry.database import Database
from demur.app.registry.decision_logs import Log
from demur.app.registry.decisions import NewDecisions
from demur.app.registry.queues import Entry, Queue
from demur.app.registry.tallies import Tallies, Tally, TallyKey

logger = logging.getLogger("demur")

# Why a decision was not stored, as a reply says it.
QUEUE_FULL = "queue_full"
QUEUE_OFF = "queue_off"
LOG_FULL = "log_full"
LOG_OFF = "log_off"
UNAVAILABLE = "unavailable"

PATIENCE = 1.0  # seconds that a prediction waits for its rows to be stored
# It waits longer by these allowances for the work in hand, so that a large batch does not time out.
_SECONDS_PER_ENTRY = 2e-4
_SECONDS_PER_DECISION = 5e-5
_SECONDS_PER_BYTE = 2e-8

_GATHER_SECONDS = 0.004  # the longest that a job waits for others to share its commit
_QUIET_TURNS = 6  # of the event loop, which a request that is on its way needs to get here


class Job(NamedTuple):
    """What one request has to store. Entries are keyed by their decision's position in it."""

    rejected: dict[int, Entry]
    decisions: NewDecisions | None  # None if it is not logged
    audits: dict[int, Entry]
    audits_due: Sequence[int] = ()  # the positions that were drawn, of which not all may fit

    def seconds(self) -> float:
        """Return how long storing this job may take."""
        entries = [*self.rejected.values(), *self.audits.values()]
        contents = self.decisions.contents if self.decisions else ()
        size = sum(len(entry.content) for entry in entries) + sum(map(len, filter(None, contents)))
        return (
            _SECONDS_PER_ENTRY * len(entries)
            + _SECONDS_PER_DECISION * len(contents)
            + _SECONDS_PER_BYTE * size
        )


class Stored(NamedTuple):
    """What became of one job."""

    review_ids: set[str]  # the entries that the queue admitted, of all the jobs in the commit
    not_queued: str  # why it did not admit the others
    decision_ids: list[str]  # of the job's first decisions
    not_logged: str  # why the others have none


NOTHING_STORED = Stored(set(), UNAVAILABLE, [], UNAVAILABLE)


class _Gathering(NamedTuple):
    """One model's jobs that wait on the event loop for more, and the task that will store them."""

    jobs: list[Job]
    task: asyncio.Task[list[Stored]]


class _Batch(NamedTuple):
    """One model's jobs on their way to the thread, which sets a result for each."""

    model: str
    jobs: list[Job]
    results: Future[list[Stored]]


class RegistryWriter:
    """Gathers requests' jobs on the event loop, and commits them on a thread of its own."""

    def __init__(self, database: Database) -> None:
        """Make a writer that stores nothing until it is started."""
        self._database = database
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()  # None ends the thread
        self._gathering: dict[str, _Gathering] = {}  # by the model's name
        self._backlog_seconds = 0.0  # what the batches that are handed over may take
        self._stalled = False  # whether a batch has timed out, and the thread is still busy

    def start(self) -> None:
        """Start the thread."""
        threading.Thread(target=self._work, name="registry_writer", daemon=True).start()

    def stop(self) -> None:
        """Let the thread end, once it has committed the batches that it has been handed."""
        self._batches.put(None)

    async def write(self, model: str, job: Job) -> Stored:
        """Store a job, and return what became of it. A failure is a result, and is never raised.

        After a timeout, later jobs fail at once until the thread is free again.
        """
        if self._stalled:
            return NOTHING_STORED
        if model not in self._gathering:
            self._gathering[model] = _Gathering([], asyncio.create_task(self._hand_over(model)))
        jobs, task = self._gathering[model]
        position = len(jobs)
        jobs.append(job)
        results = await asyncio.shield(task)  # a client that leaves must not cancel it for all
        return results[position]

    async def _hand_over(self, model: str) -> list[Stored]:
        """Hand a model's gathered jobs to the thread, and return their results in order."""
        await _wait_until_no_more_come(self._gathering[model].jobs)
        batch = _Batch(model, self._gathering.pop(model).jobs, Future())
        seconds = sum(job.seconds() for job in batch.jobs)
        self._backlog_seconds += seconds
        self._batches.put(batch)
        try:
            async with asyncio.timeout(PATIENCE + self._backlog_seconds):
                return await asyncio.wrap_future(batch.results)
        except TimeoutError:
            self._stalled = True
            # A batch of no jobs, so that the thread is sure to clear the flag once it is free.
            self._batches.put(_Batch(model, [], Future()))
            return [NOTHING_STORED] * len(batch.jobs)
        finally:
            self._backlog_seconds -= seconds

    def _work(self) -> None:
        """Until stopped, take all the batches that wait, and make one commit for each model."""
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
        """Store one model's batches in one transaction, and then set their results."""
        try:
            with self._database.transaction(write=True) as connection:
                queue, log = _lock_settings(connection, model, _jobs_of(batches))
                # The locks may have taken long. Callers who were told "unavailable" are left out.
                batches = [
                    batch for batch in batches if batch.results.set_running_or_notify_cancel()
                ]
                results = _store(connection, model, queue, log, _jobs_of(batches))
        except Exception as error:  # whatever happens, the predictions must be answered
            logger.error("rows not stored", extra={"model": model, "error": cause_of(error)})
            results = [NOTHING_STORED] * len(_jobs_of(batches))
        start = 0
        for batch in batches:
            end = start + len(batch.jobs)
            if batch.results.running() or batch.results.set_running_or_notify_cancel():
                batch.results.set_result(results[start:end])
            start = end


def cause_of(error: Exception) -> str:
    """Describe an error for the service's log. Most messages might quote a row, so are left out."""
    return str(error) if isinstance(error, UnavailableError) else type(error).__name__


async def _wait_until_no_more_come(jobs: list[Job]) -> None:
    """Let the event loop run while other requests add to `jobs`, but only for a short time.

    That pays, because a commit costs as much as answering thirty requests.
    """
    deadline = time.monotonic() + _GATHER_SECONDS
    quiet_turns = 0
    while quiet_turns < _QUIET_TURNS and time.monotonic() < deadline:
        count = len(jobs)
        await asyncio.sleep(0)
        quiet_turns = quiet_turns + 1 if len(jobs) == count else 0


def _jobs_of(batches: list[_Batch]) -> list[Job]:
    """Return the jobs of all these batches, in order."""
    return [job for batch in batches for job in batch.jobs]


def _lock_settings(
    connection: sa.Connection, model: str, jobs: list[Job]
) -> tuple[Queue | None, Log | None]:
    """Lock and return the settings of a model's queue and log, or None for one that no job uses."""
    queue = log = None
    if any(job.rejected or job.audits for job in jobs):
        queue = queues.settings_of(connection, model, lock=True)
    if any(job.decisions for job in jobs):
        log = decision_logs.settings_of(connection, model, lock=True)
    return queue, log


def _store(
    connection: sa.Connection, model: str, queue: Queue | None, log: Log | None, jobs: list[Job]
) -> list[Stored]:
    """Log the jobs' decisions and queue their entries, as the locked settings allow."""
    decision_ids: list[list[str]] = [[] for _ in jobs]
    not_logged = LOG_OFF
    if log and log.enabled:
        requests = [job.decisions for job in jobs if job.decisions]
        issued = iter(decisions.append(connection, model, log, requests))
        decision_ids = [next(issued) if job.decisions else [] for job in jobs]
        not_logged = LOG_FULL
    review_ids = _admit(connection, model, queue, jobs, decision_ids) if queue else set()
    not_queued = QUEUE_FULL if queue and queue.enabled else QUEUE_OFF
    return [Stored(review_ids, not_queued, ids, not_logged) for ids in decision_ids]


def _admit(
    connection: sa.Connection,
    model: str,
    queue: Queue,
    jobs: list[Job],
    decision_ids: list[list[str]],
) -> set[str]:
    """Offer the jobs' entries to the queue, and return the ids of those that it admits.

    `decision_ids` has each job's logged decisions. An audit is queued even while the queue is off,
    but only if its decision was logged, since that is what its verdict is joined to.
    """
    rejected = []
    if queue.enabled:
        rejected = [entry for job in jobs for entry in job.rejected.values()]
    audits_by_decision = {
        ids[position]: entry
        for job, ids in zip(jobs, decision_ids, strict=True)
        for position, entry in job.audits.items()
        if position < len(ids)
    }
    admitted = queues.admit(connection, model, queue, rejected, audits=False)
    admitted |= queues.admit(connection, model, queue, [*audits_by_decision.values()], audits=True)
    _tally_audits(connection, model, jobs, decision_ids, admitted)
    links = [
        {"review_id": entry.id, "decision_id": decision_id}
        for decision_id, entry in audits_by_decision.items()
        if entry.id in admitted
    ]
    if links:
        connection.execute(tables.audits.insert(), links)
    return admitted


def _tally_audits(
    connection: sa.Connection,
    model: str,
    jobs: list[Job],
    decision_ids: list[list[str]],
    admitted: set[str],
) -> None:
    """Count the audits that were due of logged decisions, and those that found no room."""
    hour = tallies.hour_of(time.time())
    by_version: dict[int, Tallies] = {}
    for job, ids in zip(jobs, decision_ids, strict=True):
        for position in job.audits_due:
            if job.decisions and position < len(ids):
                entry = job.audits.get(position)
                dropped = float(entry is None or entry.id not in admitted)
                key = TallyKey(hour, job.decisions.rule_names[position], tallies.AUDIT_DUE)
                counts = by_version.setdefault(job.decisions.version, {})
                tallies.count_into(counts, key, Tally(1, dropped, dropped))
    for version, counts in sorted(by_version.items()):
        tallies.add(connection, model, version, counts)
