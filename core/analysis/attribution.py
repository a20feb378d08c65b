"""The columns that weighed most in one row's answer.

A column's weight is how far the answer falls when that column alone is made typical. A stretch of
a signal is replaced by the trace's quietest one: a flat line is so unlike any recording that even
background noise would seem to matter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.analysis.columns import STRETCHES, most_tried, strongest
from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.deciding.decision import Decision
from demur.core.ensembles.base import COMMITTEE
from demur.core.model import Model

_BLOCKS, _SHOWN = 64, 8


class Weight(NamedTuple):
    first: int  # column
    last: int  # the same, unless this is a stretch of a signal
    effect: float  # on the label's probability, or on the value


def most_trials(schema: Schema) -> int:
    """At most how many altered rows `weigh` scores."""
    return most_tried(schema, _BLOCKS, _SHOWN)


def weigh(model: Model, row: Floats, decision: Decision, at: int) -> list[Weight]:
    """For the row that `decision` has at position `at`. The strongest come first.

    The ensembles that answered are held fixed, so that a change of winner is not taken for a
    column's effect. An early ensemble only stands in for the committee, so that is weighed.
    """
    schema, output = model.schema, decision.label_index[at]
    voters = np.flatnonzero(decision.shares[at])
    shares, order = decision.shares[at, voters], model.policy.order
    if len(voters) == 1 and order[voters[0]] in model.policy.early:
        voters = np.array([order.index(COMMITTEE)])

    def answer(cells: Floats) -> Floats:
        return np.asarray(model.scorer.local(Rows(cells)).means[:, voters, output] @ shares)

    before, neutral = answer(row[None])[0], _neutral(schema, row)
    if np.isnan(before):  # a remote ensemble answered, and it is not sent altered rows
        return []

    def effects(blocks: Sequence[Ints]) -> Floats:
        trials = np.tile(row, (len(blocks), 1))
        for trial, block in zip(trials, blocks, strict=True):
            trial[block] = neutral[block]
        return np.asarray(before - answer(trials))

    return [
        Weight(int(block[0]), int(block[-1]), effect)
        for block, effect in strongest(schema, effects, _BLOCKS, _SHOWN)
        if abs(effect) > 1e-5 * model.target.spread  # above rounding
    ]


def _neutral(schema: Schema, row: Floats) -> Floats:
    if not schema.signal:
        return schema.typical
    known = row[~np.isnan(row)]
    middle = float(np.median(known)) if len(known) else 0.0
    stretches = np.array_split(np.nan_to_num(row, nan=middle), min(STRETCHES, len(row)))
    quietest = min(stretches, key=lambda stretch: float(np.abs(stretch - middle).mean()))
    return np.concatenate([np.resize(quietest, len(stretch)) for stretch in stretches])
