"""Find the columns with the strongest effect, without trying each column of a wide table."""

from collections.abc import Callable, Sequence

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema

STRETCHES = 16  # of a signal, which are not split further
_SPLIT = 6


def strongest(
    schema: Schema, effects_of: Callable[[Sequence[Ints]], Floats], blocks: int, count: int
) -> list[tuple[Ints, float]]:
    """Try so many `blocks`, then split the `count` strongest until single columns remain."""
    tried = _split(np.arange(len(schema.names)), STRETCHES if schema.signal else blocks)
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
        return min(width, STRETCHES if schema.signal else blocks)
    return blocks + int(np.ceil(np.log(width / blocks) / np.log(_SPLIT))) * count * _SPLIT


def _split(columns: Ints, parts: int) -> list[Ints]:
    return np.array_split(columns, min(parts, len(columns)))
