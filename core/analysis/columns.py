"""The columns that matter: how far the answers move when a column is shuffled among the rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.model import Model

_ROWS, _BLOCKS = 200, 96


class Influence(NamedTuple):
    columns: tuple[str, ...]  # one column, or a stretch of a signal
    shift: float  # the mean probability that changes class, or the mean change of the value


def influences(model: Model, rows: Rows, count: int = 16) -> list[Influence]:
    """The `count` strongest. No label is read, so training rows serve as well as fresh ones."""
    some = rows[np.random.default_rng(0).permutation(len(rows))[:_ROWS]]
    before, every = model.decide(some).means, np.arange(len(some))
    others = some[np.roll(every, 1)]

    def shift(block: Ints) -> float:
        changed = some[every]
        changed.cells[:, block] = others.cells[:, block]
        if changed.unseen is not None and others.unseen is not None:
            changed.unseen[:, block] = others.unseen[:, block]
        moved = np.abs(model.decide(changed).means - before).sum(axis=1).mean()
        return float(moved) / (1 if model.target.regression else 2)

    found = strongest(model.schema, lambda some: np.array([*map(shift, some)]), _BLOCKS, count)
    return [Influence(tuple(model.schema.names[j] for j in block), moved) for block, moved in found]


STRETCHES = 16  # of a signal, which are not split further
_SPLIT = 6


def strongest(
    schema: Schema, effects_of: Callable[[Sequence[Ints]], Floats], blocks: int, count: int
) -> list[tuple[Ints, float]]:
    """Try so many `blocks`, then split the `count` strongest until single columns remain."""
    tried = _stretches(schema) if schema.signal else _split(np.arange(len(schema.names)), blocks)
    while True:
        effects = effects_of(tried)
        best = np.argsort(-np.abs(effects), kind="stable")[:count]
        if schema.signal or all(len(tried[k]) == 1 for k in best):
            return [(tried[k], float(effects[k])) for k in best]
        tried = [part for k in best for part in _split(tried[k], _SPLIT)]


def most_tried(schema: Schema, blocks: int, count: int) -> int:
    """A bound on the blocks that `strongest` tries. It grows with the logarithm of the width."""
    width = len(schema.names)
    if schema.signal or width <= blocks:
        return len(_stretches(schema)) if schema.signal else width
    return blocks + int(np.ceil(np.log(width / blocks) / np.log(_SPLIT))) * count * _SPLIT


def _stretches(schema: Schema) -> list[Ints]:
    """Of time, each in all the channels, and then each further column."""
    starts = schema.samples * np.arange(schema.channel_count)[:, None]
    times = [(starts + one).ravel() for one in _split(np.arange(schema.samples), STRETCHES)]
    return [*times, *np.arange(schema.trace_width, len(schema.names))[:, None]]


def _split(columns: Ints, parts: int) -> list[Ints]:
    return np.array_split(columns, min(parts, len(columns)))
