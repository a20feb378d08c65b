"""Make the review queue's entries: for rejected decisions, and for audits of accepted ones."""

import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from demur.app.registry.queues import Entry, Queue
from demur.app.registry.reviews import fingerprint
from demur.app.serving import prediction_json
from demur.app.serving.description import signal_layout
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.scored import Keys, Scored
from demur.app.serving.side_columns import SideColumns
from demur.app.settings import MB
from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.tasks import Regression

BLOCK_CELLS = 20_000  # that become Python objects at a time, which bounds the memory for them
_SHOWN_MEMBERS = 16  # of a group, which keeps its entry small enough to store and to read
_REVIEW_ID_BYTES = 16  # random ones, so that an id cannot be guessed
_RANDOM = np.random.default_rng()


class Answered(NamedTuple):
    """A request that has been decided on, with all that the queue and the log keep of it."""

    loaded: LoadedModel
    rows: Rows  # one for each of its decisions
    scored: Scored
    keys: Keys | None  # one for each of its decisions, if they are to be kept
    caller: str | None  # the name of its API key
    side_columns: SideColumns  # with a value for each of its single rows

    def costs(self, rule_name: str) -> Floats:
        """Return what missing each class costs under one of the model's rules."""
        return self.loaded.model.decider(rule_name).costs

    def by_rule(self, positions: Ints) -> Iterator[tuple[str, Flags | slice]]:
        """Yield each rule that decided at some of these positions, and which of them those are."""
        decision = self.scored.decision
        if decision.rule_of_row is None:
            yield decision.rule, slice(None)
            return
        names = decision.rule_of_row[self.scored.span][positions]
        for name in set(names):
            yield name, names == name


def rejected_entries(answered: Answered, queue: Queue, rejected: Ints) -> dict[int, Entry]:
    """Return entries for a request's decisions at the positions `rejected`, the costliest first.

    Those for which the queue has no room are left out.
    """
    scored, target = answered.scored, answered.loaded.model.target
    stakes = np.empty(len(rejected))
    for name, under_rule in answered.by_rule(rejected):
        # Requests that were scored together share one `Decision`, of which `span` is this one's.
        batch_rows = rejected[under_rule] + scored.span.start
        stakes[under_rule] = target.stakes(scored.decision, batch_rows, answered.costs(name))
    order = np.argsort(-stakes, kind="stable")
    return _entries(answered, queue, rejected[order], stakes[order], audit=False)


def draw_audits(scored: Scored, rate: float) -> Ints:
    """Draw each of a request's accepted decisions with the chance `rate`. Return their positions.

    The order is random, so that those which fit into a nearly full queue are a random sample too.
    """
    accepted = ~scored.decision.rejected[scored.span]
    drawn = (accepted & (_RANDOM.random(len(accepted)) < rate)).nonzero()[0]
    return _RANDOM.permutation(drawn) if len(drawn) > 1 else drawn


def audit_entries(answered: Answered, queue: Queue, audited: Ints) -> dict[int, Entry]:
    """Return entries for the decisions at the positions `audited`, by position, with no answers.

    A stake is random, up to what a blind guess would cost. So neither it nor the order of review
    tells the reviewer anything of the answer.
    """
    target = answered.loaded.model.target
    stakes = _RANDOM.random(len(audited))
    if isinstance(target, Regression):
        stakes *= target.spread
    else:
        for name, under_rule in answered.by_rule(audited):
            costs = answered.costs(name)
            stakes[under_rule] *= costs.mean() * (1 - 1 / len(costs))
    return _entries(answered, queue, audited, stakes, audit=True)


def _entries(
    answered: Answered, queue: Queue, positions: Ints, stakes: Floats, audit: bool
) -> dict[int, Entry]:
    """Return entries for the decisions at `positions`, each with its stake, by position.

    It stops once an empty queue would be full, since the rest could never be admitted.
    """
    loaded = answered.loaded
    schema, target = loaded.model.schema, loaded.model.target
    shared = {"target": target.name, "classes": target.classes, "audit": audit}
    shared |= signal_layout(schema)
    positions = positions[: queue.max_rows]
    room = queue.max_mb * MB
    step = max(1, BLOCK_CELLS // loaded.columns)
    entries = {}
    for start in range(0, len(positions), step):
        block = positions[start : start + step]
        records = answered.rows[block].records(schema)
        predictions = [None] * len(block) if audit else _predictions(answered, block)
        block_stakes = stakes[start : start + len(block)].tolist()
        for position, record, prediction, stake in zip(
            block.tolist(), records, predictions, block_stakes, strict=True
        ):
            fields = {"row": record, "prediction": prediction} | shared
            content = orjson.dumps(fields | _identity(answered, position))
            review_id = secrets.token_hex(_REVIEW_ID_BYTES)
            row_hash = fingerprint(record, schema.identifier_names)
            entries[position] = Entry(review_id, loaded.number, stake, row_hash, content)
            room -= len(content)
            if room <= 0:
                return entries
    return entries


def _predictions(answered: Answered, positions: Ints) -> list[Any]:
    """Return the predictions at these positions of a request, as a reviewer is shown them."""
    model, scored, rows = answered.loaded.model, answered.scored, answered.rows[positions]
    items = prediction_json.predictions(model, scored.decision, positions + scored.span.start)
    prediction_json.add_unknown_categories(model, rows, items)
    for cells, item in zip(rows.cells, items, strict=True):
        prediction_json.add_unfamiliar_columns(model, cells, item)
    return items


def _identity(answered: Answered, position: int) -> dict[str, Any]:
    """Return the fields that say what one decision was about: its key, and a group's rows."""
    fields: dict[str, Any] = {}
    if answered.keys:
        fields["key"] = answered.keys.values[position]
        fields["key_column"] = answered.keys.column
    if answered.scored.pooled:
        members = answered.scored.pooled.members[position]
        fields["group_rows"] = members[:_SHOWN_MEMBERS].records(answered.loaded.model.schema)
    return fields
