"""The columns that weighed most in one row's answer.

A column's weight is how far the answer falls when that column alone is made typical. A stretch of
a signal is flattened to the trace's median instead.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.kernels.decision import LABEL, WINNER
from demur.core.model import Model

SHOWN = 8
_STRETCHES, _BLOCKS, _SPLIT = 16, 64, 6


class Weight(NamedTuple):
    first: int  # column
    last: int  # the same, unless this is a stretch of a signal
    effect: float  # on the label's probability, or on the value


def most_trials(schema: Schema) -> int:
    """At most how many altered rows `weigh` scores. It grows with the logarithm of the width."""
    width = len(schema.names)
    if schema.signal or width <= _BLOCKS:
        return min(width, _STRETCHES if schema.signal else _BLOCKS)
    rounds = int(np.ceil(np.log(width / _BLOCKS) / np.log(_SPLIT)))
    return _BLOCKS + rounds * SHOWN * _SPLIT


def weigh(model: Model, row: Floats) -> list[Weight]:
    """The strongest first. A wide row is tried in blocks, and only the strongest are split.

    The ensembles that answered are held fixed, so that a change of winner is not taken for a
    column's effect. Remote ensembles are not asked.
    """
    schema, answers = model.schema, model.scorer.local(Rows(row[None]))
    decision = model.rule(answers)
    winner, output = (
        decision.codes[WINNER, 0],
        decision.codes[LABEL, 0] * bool(model.target.classes),
    )
    blended = winner == len(model.policy.order)
    voters = np.flatnonzero(decision.shares[0] > 0) if blended else np.array([winner])
    shares = decision.shares[0, voters] if blended else np.ones(1)
    before, neutral = answers.means[0, voters, output] @ shares, _neutral(schema, row)
    blocks = _split(np.arange(len(row)), _STRETCHES if schema.signal else _BLOCKS)
    while True:
        trials = np.tile(row, (len(blocks), 1))
        for trial, block in zip(trials, blocks, strict=True):
            trial[block] = neutral[block]
        effects = before - model.scorer.local(Rows(trials)).means[:, voters, output] @ shares
        best = np.argsort(-np.abs(effects), kind="stable")[:SHOWN]
        if schema.signal or all(len(blocks[k]) == 1 for k in best):
            break
        blocks = [part for k in best for part in _split(blocks[k], _SPLIT)]
    felt = [k for k in best if abs(effects[k]) > 1e-5 * model.target.spread]  # above rounding
    return [Weight(int(blocks[k][0]), int(blocks[k][-1]), float(effects[k])) for k in felt]


def _neutral(schema: Schema, row: Floats) -> Floats:
    if not schema.signal:
        return schema.typical
    known = row[~np.isnan(row)]
    return np.full_like(row, np.median(known) if len(known) else 0)


def _split(columns: Ints, parts: int) -> list[Ints]:
    return np.array_split(columns, min(parts, len(columns)))
