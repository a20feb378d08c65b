"""Find the columns with the strongest effect, without trying each column of a wide table.

A *block* is the positions of some columns that are altered together.
"""

from collections.abc import Callable, Sequence

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema

STRETCHES = 16  # of a signal; they are not split further, since one sample means little
_PARTS_PER_SPLIT = 6  # fewer take more rounds, and more take more trials in each


def strongest_blocks(
    schema: Schema, effects_of: Callable[[Sequence[Ints]], Floats], first_blocks: int, count: int
) -> list[tuple[Ints, float]]:
    """Return the `count` strongest columns, or stretches of a signal, each with its effect.

    `effects_of` gives the effect of each of some sets of columns. A table is cut into
    `first_blocks` sets, and the strongest are split again and again, until they are single columns.
    """
    if schema.signal:
        blocks = _signal_blocks(schema)
    else:
        blocks = _split(np.array(schema.input_columns), first_blocks)
    while True:
        effects = effects_of(blocks)
        strongest = np.argsort(-np.abs(effects), kind="stable")[:count]
        if schema.signal or all(len(blocks[k]) == 1 for k in strongest):
            return [(blocks[k], float(effects[k])) for k in strongest]
        blocks = [part for k in strongest for part in _split(blocks[k], _PARTS_PER_SPLIT)]


def most_blocks_tried(schema: Schema, first_blocks: int, count: int) -> int:
    """Bound how many sets of columns `strongest_blocks` tries. It is logarithmic in the width."""
    if schema.signal:
        return len(_signal_blocks(schema))
    width = len(schema.input_columns)
    if width <= first_blocks:
        return width
    rounds = int(np.ceil(np.log(width / first_blocks) / np.log(_PARTS_PER_SPLIT)))
    return first_blocks + rounds * count * _PARTS_PER_SPLIT


def _signal_blocks(schema: Schema) -> list[Ints]:
    """Return the columns of each stretch of time in all channels, and each further column alone."""
    channel_starts = schema.samples * np.arange(schema.channel_count)[:, None]
    stretches = _split(np.arange(schema.samples), STRETCHES)
    further_columns = np.array(schema.input_columns[schema.trace_width :], np.int64)[:, None]
    return [*((channel_starts + stretch).ravel() for stretch in stretches), *further_columns]


def _split(columns: Ints, parts: int) -> list[Ints]:
    """Cut a set of columns into so many parts of like size, or into single ones if it has fewer."""
    return np.array_split(columns, min(parts, len(columns)))
