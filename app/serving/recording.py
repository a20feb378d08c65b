"""Store a request's rows in the review queue and the decision log, and name their ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from demur.app.registry.decision_logs import Log
from demur.app.registry.decisions import Decided
from demur.app.registry.queues import Entry, Queue
from demur.app.serving import metrics, referral
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.referral import Keys
from demur.app.serving.registry_writer import LOG_OFF, QUEUE_OFF, Job, Stored
from demur.app.serving.service import Service
from demur.core.arrays import Ints
from demur.core.data.rows import Rows

REVIEW_FIELDS, LOG_FIELDS = ("review_id", "not_queued"), ("decision_id", "not_logged")
_RELAYED, _OFF = Stored(set(), "relayed", [], "relayed"), Stored(set(), QUEUE_OFF, [], LOG_OFF)
_LOOP_CELLS = 512  # the most that are serialised on the event loop
_BLOCK_CELLS = 20_000
_NO_ROWS: Ints = np.empty(0, np.int64)

# By field, a value for each row: an id, or the reason for having none.
Ids = dict[str, Sequence[str | None]]


class Answered(NamedTuple):
    loaded: LoadedModel
    rows: Rows
    scored: Scored
    keys: Keys | None
    caller: str | None


class RecordingOptions(NamedTuple):
    review_ids: bool
    decision_ids: bool
    audits: bool
    relayed: bool  # another demur that asks us as its ensemble keeps its own rows


async def record(
    service: Service, answered: Answered, log: Log | None, wanted: RecordingOptions
) -> Ids:
    """`log` is None while the decision log is off."""
    loaded, rows, scored, keys, _ = answered
    queue = loaded.queue if wanted.review_ids and not wanted.relayed else None
    log, rejected, audited = None if wanted.relayed else log, _NO_ROWS, _NO_ROWS
    if wanted.review_ids:
        rejected = scored.decision.rejected[scored.span].nonzero()[0]
    if log and log.audit_rate and wanted.audits:
        audited = referral.draw_audits(scored, log.audit_rate)
    by_row: dict[int, Entry] = {}

    def prepare() -> Job:
        audits = {}
        if queue and len(rejected):
            by_row.update(referral.rejected_entries(loaded, queue, rows, scored, keys, rejected))
        if len(audited):
            audits = referral.audit_entries(loaded, queue or Queue(), rows, keys, audited)
        return Job(list(by_row.values()), _decided(answered, log) if log else None, audits)

    stored = _RELAYED if wanted.relayed else _OFF
    if log or (queue and len(rejected)):
        whole = (
            len(rows) * bool(log and log.store_rows) + len(rejected) * bool(queue) + len(audited)
        )
        small = whole * (loaded.columns + 32) <= _LOOP_CELLS
        job = prepare() if small else await service.off_loop(prepare)
        stored = await service.writer.write(loaded.name, job)
    ids: Ids = {}
    if wanted.review_ids:
        why = stored.not_queued if queue or wanted.relayed else QUEUE_OFF
        ids = _review_ids(len(rows), rejected.tolist(), by_row, stored.review_ids, why)
    if wanted.decision_ids:
        issued, left = stored.decision_ids, len(rows) - len(stored.decision_ids)
        why = stored.not_logged if log or wanted.relayed else LOG_OFF
        ids["decision_id"] = [*issued, *[None] * left]
        ids["not_logged"] = [*[None] * len(issued), *[why] * left]
        if log and left:
            metrics.NOT_LOGGED.labels(loaded.name, why).inc(left)
    return ids


def _decided(answered: Answered, log: Log) -> Decided:
    loaded, rows, scored, keys, caller = answered
    nothing, schema = [None] * len(rows), loaded.model.schema
    contents: Sequence[bytes | None] = nothing
    if log.store_rows:
        blocks = rows.blocks(max(1, _BLOCK_CELLS // loaded.columns))
        contents = [orjson.dumps([*row.values()]) for one in blocks for row in one.records(schema)]
    values = keys.values if keys else nothing
    return Decided(loaded.number, loaded.about, caller, scored.answer_table(), values, contents)


def _review_ids(
    rows: int, rejected: list[int], by_row: dict[int, Entry], stored: set[str], why: str
) -> Ids:
    """A rejected row has an id or a reason for having none; others neither."""
    review_ids: list[str | None] = [None] * rows
    not_queued = review_ids.copy()
    for row in rejected:
        if row in by_row and by_row[row].id in stored:
            review_ids[row] = by_row[row].id
        else:
            not_queued[row] = why
    return {"review_id": review_ids, "not_queued": not_queued}
