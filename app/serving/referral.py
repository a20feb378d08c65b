"""Refer a request's rejected rows to the model's review queue."""

import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from demur.app.registry.queues import Entry, Queue
from demur.app.registry.reviews import fingerprint
from demur.app.serving import rendering
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.review_writer import FULL, OFF
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.core.arrays import Ints
from demur.core.data.rows import Rows
from demur.core.deciding.decision import stakes

RELAYED = "relayed"
_LOOP_CELLS = 512  # the most that are serialised on the event loop
_BLOCK_CELLS = 20_000


class ReviewIds(NamedTuple):
    """One entry per row. A rejected row has an id or a reason for having none; others neither."""

    review_id: list[str | None]
    not_queued: list[str | None]

    def add_to(self, items: list[dict[str, Any]], own: slice) -> None:
        for item, review_id, why in zip(items, *(column[own] for column in self), strict=True):
            item["review_id"], item["not_queued"] = review_id, why


async def refer(
    service: Service, loaded: LoadedModel, rows: Rows, scored: Scored, relayed: bool
) -> ReviewIds:
    """Another demur that asks us as its ensemble refers its own rows, so those are not stored."""
    review_ids, queue = ReviewIds([None] * len(rows), [None] * len(rows)), loaded.queue
    rejected = np.flatnonzero(scored.decision.rejected[scored.span])
    for row in rejected.tolist():
        review_ids.not_queued[row] = RELAYED if relayed else FULL if queue else OFF
    if relayed or not queue or not len(rejected):
        return review_ids
    entries = _entries(loaded, queue, rows, scored, rejected)
    if len(rejected) * (rows.cells.shape[1] + 32) <= _LOOP_CELLS:
        by_row = dict(entries)
    else:
        by_row = await service.off_loop(lambda: dict(entries))
    stored, why_not = await service.review_writer.write(loaded.name, list(by_row.values()))
    for row, entry in by_row.items():
        if entry.id in stored:
            review_ids.review_id[row], review_ids.not_queued[row] = entry.id, None
        else:
            review_ids.not_queued[row] = why_not
    return review_ids


def _entries(
    loaded: LoadedModel, queue: Queue, rows: Rows, scored: Scored, rejected: Ints
) -> Iterator[tuple[int, Entry]]:
    """Costliest first, and no more than an empty queue would hold."""
    model, first, room = loaded.model, scored.span.start, queue.max_mb * MB
    schema, target = model.schema, model.target
    at_stake = stakes(scored.decision, rejected + first, model.rule.costs, target.spread)
    order = np.argsort(-at_stake, kind="stable")[: queue.max_rows]
    about: dict[str, Any] = {"target": target.name, "classes": target.classes}
    about |= {"signal": schema.signal, "sample_rate": schema.sample_rate}
    step = max(1, _BLOCK_CELLS // len(schema.names))
    for block in (order[at : at + step] for at in range(0, len(order), step)):
        which = rejected[block]
        answers = rendering.predictions(model, scored.decision, which + first)
        rendering.add_unknown_categories(model, rows[which], answers)
        columns = (which.tolist(), at_stake[block].tolist(), rows[which].records(schema), answers)
        for row, stake, record, answer in zip(*columns, strict=True):
            rendering.add_unfamiliar_columns(model, rows.cells[row], answer)
            content = orjson.dumps({"row": record, "prediction": answer} | about)
            review_id = secrets.token_hex(16)
            yield row, Entry(review_id, loaded.number, stake, fingerprint(record), content)
            if (room := room - len(content)) <= 0:
                return
