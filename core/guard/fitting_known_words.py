"""Fit the guard's part for free text."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags
from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.fitting import group_counts
from demur.core.free_text.known_words import KnownWords, known_shares
from demur.core.guard.guard import Guard
from demur.core.kernels.words import HASH_BITS, WORD

_FALSE_ALARMS, _MARGIN = 0.004, 0.95
_RARELY_EMPTY = 0.01


def with_known_words(guard: Guard, data: TrainingSet) -> tuple[Guard, Flags]:
    """And which rows it would find strange, had it not seen them."""
    found, strange = [], np.zeros(len(data), np.bool_)
    for j in data.schema.free_text_columns:
        texts = data.rows.values(data.schema, j)
        counts = group_counts(texts, data.groups, spelled=False)
        # A word is known if two groups have it, so for a training row two others must.
        shares = known_shares(texts, counts > 2)
        empty = np.isnan(shares)
        least = (
            0.0 if empty.all() else _MARGIN * np.nanquantile(shares, _FALSE_ALARMS, method="lower")
        )
        words = np.packbits(counts.reshape(-1, 1 << HASH_BITS)[WORD] >= 2)
        found.append(KnownWords(j, words, float(least), bool(empty.mean() > _RARELY_EMPTY)))
        strange |= found[-1].judge(shares)
    return replace(guard, known_words=tuple(found)), strange
