"""Find the columns with the strongest effect, without trying each column of a wide table.

A *block* is the positions of some columns that are altered together.
"""

from collections.abc import Callable, Sequence

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema

STRETCHES = 16  # of a signal; they are not split further, since one sample means little
_PARTS_PER_SPLIT = 6  # fewer take more rounds, and more take more trials in each

Strongest = list[tuple[Ints, float]]  # blocks with their effects, the strongest first
# Given some blocks, and the number of the search that asks about each, it returns their effects.
EffectsOf = Callable[[Sequence[Ints], Ints], Floats]


def strongest_blocks(
    schema: Schema, effects_of: EffectsOf, first_blocks: int, count: int, searches: int = 1
) -> list[Strongest]:
    """Find the `count` strongest columns, or stretches of a signal, in each of some searches.

    A table is cut into `first_blocks` blocks, and the strongest are split again and again, until
    they are single columns. The searches advance together, so each round calls `effects_of` once.
    """
    if schema.signal:
        start = _signal_blocks(schema)
    else:
        start = _split(np.array(schema.input_columns), first_blocks)
    results: list[Strongest] = [[] for _ in range(searches)]
    blocks_by_search = dict.fromkeys(range(searches), start)
    while blocks_by_search:
        sizes = [len(blocks) for blocks in blocks_by_search.values()]
        all_blocks = [block for blocks in blocks_by_search.values() for block in blocks]
        all_effects = effects_of(all_blocks, np.repeat(list(blocks_by_search), sizes))
        effects_by_search = np.split(all_effects, np.cumsum(sizes)[:-1])
        unfinished = {}
        for (search, blocks), effects in zip(
            blocks_by_search.items(), effects_by_search, strict=True
        ):
            strongest = np.argsort(-np.abs(effects), kind="stable")[:count].tolist()
            if schema.signal or all(len(blocks[k]) == 1 for k in strongest):
                results[search] = [(blocks[k], float(effects[k])) for k in strongest]
            else:
                unfinished[search] = [
                    part for k in strongest for part in _split(blocks[k], _PARTS_PER_SPLIT)
                ]
        blocks_by_search = unfinished
    return results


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
