"""The columns that weighed most in one row's answer.

A column's weight is how far the answer falls when that column alone is made typical. A stretch of
a signal is replaced by the trace's quietest one: a flat line is so unlike any recording that even
background noise would seem to matter. Free text is left out, whole and then word by word.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.analysis.columns import STRETCHES, most_tried, strongest
from demur.core.arrays import Floats, Ints
from demur.core.data.kinds.free_text import WORD
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import COMMITTEE
from demur.core.free_text.terms import MOST_CHARACTERS
from demur.core.model import Model
from demur.core.tasks.decision import Decision

_BLOCKS, _SHOWN = 64, 8
_WORDS = 96  # the first so many distinct words of a row are tried


class Weight(NamedTuple):
    first: int  # column
    last: int  # the same, unless this is a stretch of a signal
    effect: float  # on the label's probability, or on the value
    words: tuple[tuple[str, float], ...] = ()  # of free text: the strongest, with their effects


def most_trials(schema: Schema) -> int:
    """At most how many altered rows `weigh` scores."""
    return most_tried(schema, _BLOCKS, _SHOWN) + _WORDS * bool(schema.free_text)


def weigh(model: Model, row: Rows, decision: Decision, at: int) -> list[Weight]:
    """For the row that `decision` has at position `at`. The strongest come first.

    The ensembles that answered are held fixed, so that a change of winner is not taken for a
    column's effect. An early ensemble only stands in for the committee, so that is weighed.
    """
    schema, output = model.schema, decision.label_index[at]
    voters = np.flatnonzero(decision.shares[at])
    shares, order = decision.shares[at, voters], model.policy.order
    if len(voters) == 1 and order[voters[0]] in model.policy.early:
        voters = np.array([order.index(COMMITTEE)])

    def answer(rows: Rows) -> Floats:
        return np.asarray(model.scorer.local(rows).means[:, voters, output] @ shares)

    before, neutral = answer(row)[0], _neutral(schema, row.cells[0])
    if np.isnan(before):  # a remote ensemble answered, and it is not sent altered rows
        return []

    def effects(blocks: Sequence[Ints]) -> Floats:
        trials = row[np.zeros(len(blocks), np.int64)]
        for k, block in enumerate(blocks):
            trials.cells[k, block] = neutral[block]
            if trials.unseen is not None:
                trials.unseen[k, block] = None
        return np.asarray(before - answer(trials))

    def words(column: int) -> tuple[tuple[str, float], ...]:
        if column not in schema.free_text_columns or row.unseen is None:
            return ()
        shorter = _without_each_word(row.unseen[0, column] or "", _WORDS // len(schema.free_text))
        trials = row[np.zeros(len(shorter), np.int64)]
        assert trials.unseen is not None
        trials.unseen[:, column] = list(shorter.values())
        found = zip(shorter, (before - answer(trials)).tolist(), strict=True)
        return tuple(sorted(found, key=lambda pair: -abs(pair[1]))[:_SHOWN])

    return [
        Weight(
            int(block[0]),
            int(block[(len(block) - 1) // schema.channel_count]),
            effect,
            words(int(block[0])),
        )
        for block, effect in strongest(schema, effects, _BLOCKS, _SHOWN)
        if abs(effect) > 1e-5 * model.target.spread  # above rounding
    ]


def _without_each_word(text: str, most: int) -> dict[str, str]:
    pieces = re.split(f"({WORD.pattern})", text[:MOST_CHARACTERS].lower())
    distinct = list(dict.fromkeys(pieces[1::2]))[:most]
    return {word: "".join(piece for piece in pieces if piece != word) for word in distinct}


def _neutral(schema: Schema, row: Floats) -> Floats:
    if not schema.signal:
        return schema.typical
    channels = row[: schema.trace_width].reshape(-1, schema.samples)
    return np.concatenate([*map(_quietest, channels), schema.typical[schema.trace_width :]])


def _quietest(row: Floats) -> Floats:
    known = row[~np.isnan(row)]
    middle = float(np.median(known)) if len(known) else 0.0
    stretches = np.array_split(np.nan_to_num(row, nan=middle), min(STRETCHES, len(row)))
    quietest = min(stretches, key=lambda stretch: float(np.abs(stretch - middle).mean()))
    return np.concatenate([np.resize(quietest, len(stretch)) for stretch in stretches])
