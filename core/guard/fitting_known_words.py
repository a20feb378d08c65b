"""Fit the guard's part for free text."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.known_words import KnownWords, known_shares
from demur.core.free_text.terms import FEWEST_GROUPS, group_counts
from demur.core.guard.false_alarms import RATE_OF_ONE_TEST
from demur.core.guard.fitting_topics import fit_topic
from demur.core.guard.guard import Guard
from demur.core.kernels.words import HASH_BITS, WORD

_SHARE_MARGIN = 0.95  # a new text may know a little less than the poorest training texts
_MOST_EMPTY_IF_REQUIRED = 0.01  # where more texts are empty, an empty one is an ordinary event


def with_known_words(guard: Guard, data: TrainingSet) -> tuple[Guard, Flags]:
    """Return the guard with the words, and any topic, of each column of free text.

    Also return a mask [rows] of the training rows whose text would be strange had it not been seen.
    """
    known_words = []
    strange = np.zeros(len(data), np.bool_)
    for column in data.schema.free_text_columns:
        texts = data.rows.values(data.schema, column)
        counts = group_counts(texts, data.groups, spelled=False)
        # A training row must not vouch for its own words, so they need one more group.
        shares = known_shares(texts, counts > FEWEST_GROUPS)
        word_counts = counts.reshape(-1, 1 << HASH_BITS)[WORD]
        topic, off_topic = fit_topic(data, column, shares)
        words = KnownWords(
            column=column,
            words=np.packbits(word_counts >= FEWEST_GROUPS),
            least_share=_least_share(shares),
            may_be_empty=bool(np.isnan(shares).mean() > _MOST_EMPTY_IF_REQUIRED),
            topic=topic,
        )
        known_words.append(words)
        strange |= words.strange_shares(shares) | off_topic
    return replace(guard, known_words=tuple(known_words)), strange


def _least_share(shares: Floats) -> float:
    """Return the share of known words that nearly all texts exceed. An empty text's is NaN."""
    if np.isnan(shares).all():
        return 0.0
    return float(_SHARE_MARGIN * np.nanquantile(shares, RATE_OF_ONE_TEST, method="lower"))
