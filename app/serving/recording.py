"""Store a request's decisions in the review queue and the decision log, and return their ids."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from demur.app.registry.decision_logs import Log
from demur.app.registry.decisions import NewDecisions
from demur.app.registry.logged_versions import LoggedRule
from demur.app.registry.queues import Queue
from demur.app.serving import metrics, referral
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.referral import Answered
from demur.app.serving.registry_writer import LOG_OFF, QUEUE_OFF, Job, Stored
from demur.app.serving.scored import Keys
from demur.app.serving.service import Service
from demur.app.serving.side_columns import SideColumns, columns_to_keep
from demur.core.arrays import Ints
from demur.core.data.rows import Rows

# The fields of a prediction that hold an id, and the reason for having none.
REVIEW_FIELDS = ("review_id", "not_queued")
LOG_FIELDS = ("decision_id", "not_logged")

_LOOP_CELLS = 512  # the most that are serialised on the event loop; more go to a thread
_CELLS_PER_ENTRY = 32  # what the fields beside a stored row's values count for

_NO_ROWS: Ints = np.empty(0, np.int64)
_NO_JOB = Job({}, None, {})
_BOTH_OFF = Stored(set(), QUEUE_OFF, [], LOG_OFF)
_RELAYED = Stored(set(), "relayed", [], "relayed")

Ids = dict[str, Sequence[str | None]]  # by field, a value for each of a request's decisions


class RecordingOptions(NamedTuple):
    """What a request wants stored, and which fields its reply is to have."""

    review_ids: bool  # queue the rejected decisions if the queue is on, and give REVIEW_FIELDS
    decision_ids: bool  # give LOG_FIELDS, even if the log is off
    audits: bool  # let accepted decisions be drawn for audits
    relayed: bool  # store nothing: another demur asks this one as an ensemble, and keeps its own


async def record(
    service: Service, answered: Answered, log: Log | None, options: RecordingOptions
) -> Ids:
    """Store what the queue and the log keep of a request, and return the ids for its reply.

    `log` is None if the request is not to be logged. This never fails for want of the registry:
    a decision that was not stored gets a reason in place of its id.
    """
    loaded, scored = answered.loaded, answered.scored
    rejected = _NO_ROWS
    if options.review_ids:
        rejected = scored.decision.rejected[scored.span].nonzero()[0]
    queue = loaded.queue if options.review_ids else None
    if options.relayed:
        job, stored = _NO_JOB, _RELAYED
    elif log or (queue and len(rejected)):
        job, stored = await _store(service, answered, queue, log, rejected, options.audits)
    else:
        job, stored = _NO_JOB, _BOTH_OFF
    ids: Ids = {}
    if options.review_ids:
        ids |= _review_ids(len(answered.rows), rejected, job, stored)
    if options.decision_ids:
        ids |= _decision_ids(len(answered.rows), stored)
    return ids


async def _store(
    service: Service,
    answered: Answered,
    queue: Queue | None,
    log: Log | None,
    rejected: Ints,
    audits: bool,
) -> tuple[Job, Stored]:
    """Queue the decisions at the positions `rejected`, log them all, and draw any `audits`.

    A `queue` or a `log` that is None is off. Return what was to be stored, and what was.
    """
    loaded = answered.loaded
    queued = rejected if queue else _NO_ROWS
    audited = _NO_ROWS
    if log and log.audit_rate and audits:
        audited = referral.draw_audits(answered.scored, log.audit_rate)
    serialised_rows = len(queued) + len(audited)
    if log and (
        log.store_rows or log.keep or answered.keys
    ):  # their values are serialised, or hashed
        serialised_rows += len(answered.rows)
    # A group is stored with its rows, of which there may be any number.
    is_small = serialised_rows * (loaded.columns + _CELLS_PER_ENTRY) <= _LOOP_CELLS
    if is_small and not answered.scored.pooled:
        job = _make_job(answered, queue, log, queued, audited)
    else:
        job = await service.off_loop(_make_job, answered, queue, log, queued, audited)
    stored = await service.writer.write(loaded.name, job)
    if queue is None:
        stored = stored._replace(not_queued=QUEUE_OFF)
    if log is None:
        stored = stored._replace(not_logged=LOG_OFF)
    elif unlogged := len(answered.rows) - len(stored.decision_ids):
        metrics.NOT_LOGGED.labels(loaded.name, stored.not_logged).inc(unlogged)
    return job, stored


def _make_job(
    answered: Answered, queue: Queue | None, log: Log | None, queued: Ints, audited: Ints
) -> Job:
    """Serialise what is to be stored. `queued` and `audited` are positions of decisions."""
    queue = queue or Queue()  # audits are queued even while the queue is off
    return Job(
        rejected=referral.rejected_entries(answered, queue, queued) if len(queued) else {},
        decisions=_new_decisions(answered, log) if log else None,
        audits=referral.audit_entries(answered, queue, audited) if len(audited) else {},
        audits_due=audited.tolist(),
    )


def _new_decisions(answered: Answered, log: Log) -> NewDecisions:
    """Return a request's decisions as the log takes them, each with the rule that made it."""
    loaded, rows, scored, keys, caller, side_columns = answered
    kept = columns_to_keep(loaded, log, side_columns)
    rule_names = scored.rule_names()
    group_column = scored.pooled.keys.column if scored.pooled else None
    rules = {}
    for name in set(rule_names):
        promises = loaded.promises(name)
        rules[name] = LoggedRule(
            list(promises.misses), promises.largest_loss, group_column, kept=list(kept)
        )
    blanks = [None] * len(rows)
    return NewDecisions(
        version=loaded.number,
        metadata=loaded.metadata,
        rules=rules,
        caller=caller,
        rule_names=rule_names,
        answers=scored.answer_table(loaded.model.target),
        keys=keys.values if keys else blanks,
        fingerprints=_fingerprints(answered, keys) if keys and len(rows) else blanks,
        contents=_contents(answered) if log.store_rows else blanks,
        kept=_kept_as_json(answered, kept) if kept else blanks,
    )


def _kept_as_json(answered: Answered, kept: SideColumns) -> list[bytes]:
    """Return each decision's kept values as JSON. A group has those of its first row."""
    by_row = list(zip(*kept.values(), strict=True))
    if pooled := answered.scored.pooled:
        _, first_rows = np.unique(pooled.codes, return_index=True)
        by_row = [by_row[row] for row in first_rows.tolist()]
    return [orjson.dumps(dict(zip(kept, values, strict=True))) for values in by_row]


def _fingerprints(answered: Answered, keys: Keys) -> list[int | None]:
    """Return a hash of each decision's inputs, or None for one that has no key."""
    fingerprinter, pooled = answered.loaded.fingerprinter, answered.scored.pooled
    if pooled:
        hashes = fingerprinter.of_groups(pooled.rows, pooled.codes)
    else:
        hashes = fingerprinter.of_rows(answered.rows)
    return [value if key else None for key, value in zip(keys.values, hashes.tolist(), strict=True)]


def _contents(answered: Answered) -> list[bytes]:
    """Return each decision's inputs as JSON: a row's values, or a list of a group's rows."""
    loaded, pooled = answered.loaded, answered.scored.pooled
    if pooled:
        return [orjson.dumps(list(_values_by_row(loaded, members))) for members in pooled.members]
    return [orjson.dumps(values) for values in _values_by_row(loaded, answered.rows)]


def _values_by_row(loaded: LoadedModel, rows: Rows) -> Iterator[list[Any]]:
    """Yield each row's values as they were sent, in the order of the model's columns."""
    for block in rows.blocks(max(1, referral.BLOCK_CELLS // loaded.columns)):
        for values_by_column in block.records(loaded.model.schema):
            yield list(values_by_column.values())


def _review_ids(count: int, rejected: Ints, job: Job, stored: Stored) -> Ids:
    """Return REVIEW_FIELDS for so many decisions. Only a rejected one has an id or a reason."""
    review_ids: list[str | None] = [None] * count
    not_queued = review_ids.copy()
    for position in rejected.tolist():
        entry = job.rejected.get(position)
        if entry is not None and entry.id in stored.review_ids:
            review_ids[position] = entry.id
        else:
            not_queued[position] = stored.not_queued
    return {"review_id": review_ids, "not_queued": not_queued}


def _decision_ids(count: int, stored: Stored) -> Ids:
    """Return LOG_FIELDS for so many decisions. The first ones have an id, and the rest a reason."""
    logged = len(stored.decision_ids)
    unlogged = count - logged
    return {
        "decision_id": [*stored.decision_ids, *[None] * unlogged],
        "not_logged": [*[None] * logged, *[stored.not_logged] * unlogged],
    }
