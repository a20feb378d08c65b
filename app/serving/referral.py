"""Rows as the review queue holds them: those that were rejected, and audits of accepted ones."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from demur.app.registry.queues import Entry, Queue
from demur.app.registry.reviews import fingerprint
from demur.app.serving import prediction_json, rendering
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.settings import MB
from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows

_BLOCK_CELLS, _SHOWN_OF_GROUP = 20_000, 16
_RANDOM = np.random.default_rng()


class Keys(NamedTuple):
    """The column by which callers know their rows, and its value in each row of a request."""

    column: str
    values: Sequence[Any]
    pooled: bool = False  # whether they are groups, each of which is to get one decision
    members: Sequence[Rows] = ()  # of such groups, once they are pooled


def rejected_entries(
    loaded: LoadedModel, queue: Queue, rows: Rows, scored: Scored, keys: Keys | None, which: Ints
) -> dict[int, Entry]:
    """By row, costliest first."""
    model = loaded.model
    at_stake = model.target.stakes(
        scored.decision, which + scored.span.start, model.decider().costs
    )
    order = np.argsort(-at_stake, kind="stable")
    return dict(_entries(loaded, queue, rows, scored, keys, which[order], at_stake[order]))


def draw_audits(scored: Scored, rate: float) -> Ints:
    """In random order, so that those which fit into a full queue are a random sample too."""
    accepted = ~scored.decision.rejected[scored.span]
    drawn = (accepted & (_RANDOM.random(len(accepted)) < rate)).nonzero()[0]
    return _RANDOM.permutation(drawn) if len(drawn) > 1 else drawn


def audit_entries(
    loaded: LoadedModel, queue: Queue, rows: Rows, keys: Keys | None, which: Ints
) -> dict[int, Entry]:
    """The stake is random, so that neither it nor the order of review tells of the answer."""
    target, costs = loaded.model.target, loaded.model.decider().costs
    scale = target.spread if target.regression else costs.mean() * (1 - 1 / len(costs))
    return dict(
        _entries(loaded, queue, rows, None, keys, which, scale * _RANDOM.random(len(which)))
    )


def _entries(
    loaded: LoadedModel,
    queue: Queue,
    rows: Rows,
    scored: Scored | None,
    keys: Keys | None,
    which: Ints,
    at_stake: Floats,
) -> Iterator[tuple[int, Entry]]:
    """No more than an empty queue would hold. Without `scored`, the answers stay hidden."""
    model, room = loaded.model, queue.max_mb * MB
    schema, target = model.schema, model.target
    about: dict[str, Any] = {"target": target.name, "classes": target.classes, "audit": not scored}
    about |= rendering.signal_layout(schema)
    which, step = which[: queue.max_rows], max(1, _BLOCK_CELLS // len(schema.names))
    for at in range(0, len(which), step):
        block = which[at : at + step]
        answers = _answers(loaded, rows, scored, block) if scored else [None] * len(block)
        records = rows[block].records(schema)
        columns = (block.tolist(), at_stake[at : at + len(block)].tolist(), records, answers)
        for row, stake, record, answer in zip(*columns, strict=True):
            known_as = {"key": keys.values[row], "key_column": keys.column} if keys else {}
            if keys and keys.members:
                known_as["group_rows"] = keys.members[row][:_SHOWN_OF_GROUP].records(schema)
            content = orjson.dumps({"row": record, "prediction": answer} | about | known_as)
            review_id = secrets.token_hex(16)
            yield row, Entry(review_id, loaded.number, stake, fingerprint(record), content)
            if (room := room - len(content)) <= 0:
                return


def _answers(loaded: LoadedModel, rows: Rows, scored: Scored, which: Ints) -> list[Any]:
    answers = prediction_json.predictions(loaded.model, scored.decision, which + scored.span.start)
    prediction_json.add_unknown_categories(loaded.model, rows[which], answers)
    for row, answer in zip(which, answers, strict=True):
        prediction_json.add_unfamiliar_columns(loaded.model, rows.cells[row], answer)
    return answers
