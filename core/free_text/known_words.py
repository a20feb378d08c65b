"""The guard's part for free text: is it empty where it never was, or in words that are all new?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.kinds.free_text import Texts
from demur.core.free_text.terms import terms_of
from demur.core.kernels.words import HASH_BITS, TERM_BITS, WORD
from demur.core.records import U8, Record, require

_PRIOR_WORDS = 2  # known ones that every text is credited with, since a short one proves little


def known_shares(texts: Texts, known: Flags) -> Floats:
    """Of each text's distinct words; NaN if it has none. `known` is by term."""
    words, found = np.zeros((2, len(texts)))
    for rows, terms, _ in terms_of(texts, spelled=False):
        is_word = terms >> HASH_BITS == WORD
        words += np.bincount(rows[is_word], minlength=len(texts))
        found += np.bincount(rows[is_word & known[terms]], minlength=len(texts))
    return np.where(words > 0, (found + _PRIOR_WORDS) / (words + _PRIOR_WORDS), np.nan)


@dataclass(frozen=True, eq=False)
class KnownWords(Record):
    column: int
    words: U8  # a bit for each hash
    least_share: float
    may_be_empty: bool

    def check(self) -> None:
        require(self.words.shape == (1 << HASH_BITS - 3,), "known words need a bit for each hash")

    @cached_property
    def _known(self) -> Flags:
        return np.resize(np.unpackbits(self.words).astype(np.bool_), 1 << TERM_BITS)

    def strange(self, texts: Texts) -> Flags:
        return self.judge(known_shares(texts, self._known))

    def judge(self, shares: Floats) -> Flags:
        return np.where(np.isnan(shares), not self.may_be_empty, shares < self.least_share)
