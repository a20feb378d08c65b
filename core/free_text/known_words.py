"""The guard's part for free text: is it empty where it never was, in new words, or off topic?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.embeddings import Embed
from demur.core.data.kinds.free_text import Texts
from demur.core.free_text.terms import terms_of
from demur.core.free_text.topics import Topic
from demur.core.kernels.words import HASH_BITS, TERM_BITS, WORD
from demur.core.records import U8, Record, require

TEXT_FAULTS = ("", "empty", "unknown_words", "off_topic")  # what can be wrong with a text
_EMPTY, _UNKNOWN, _OFF_TOPIC = 1, 2, 3

_PRIOR_WORDS = 2  # known ones that every text is credited with, since a short one proves little


def known_shares(texts: Texts, is_known: Flags) -> Floats:
    """Return the share of each text's distinct words that are known, or NaN if it has no words.

    `is_known` has an entry for every possible term.
    """
    word_counts, known_counts = np.zeros((2, len(texts)))
    for rows, terms, _ in terms_of(texts, spelled=False):
        is_word = terms >> HASH_BITS == WORD
        word_counts += np.bincount(rows[is_word], minlength=len(texts))
        known_counts += np.bincount(rows[is_word & is_known[terms]], minlength=len(texts))
    shares = (known_counts + _PRIOR_WORDS) / (word_counts + _PRIOR_WORDS)
    return np.where(word_counts > 0, shares, np.nan)


@dataclass(frozen=True, eq=False)
class KnownWords(Record):
    """The words that a column of free text had in training, and how many a text must know."""

    column: int
    words: U8  # a bit for each hash, which is set if the word is known
    least_share: float  # a text with a lower `known_shares` is strange
    may_be_empty: bool  # if not, a text without words is strange
    topic: Topic | None = None  # if the model was trained with an encoder

    def check(self) -> None:
        """Refuse words from a file if some hash has no bit."""
        byte_count = (1 << HASH_BITS) // 8
        require(self.words.shape == (byte_count,), "known words need a bit for each hash")
        if self.topic:
            self.topic.check()

    @cached_property
    def _is_known(self) -> Flags:
        """The bits, repeated for each kind of term, so that any term can be looked up in them."""
        return np.resize(np.unpackbits(self.words).astype(np.bool_), 1 << TERM_BITS)

    def faults(self, texts: Texts, embed: Embed | None) -> Ints:
        """Return the position in `TEXT_FAULTS` of what is wrong with each text, or 0."""
        shares = known_shares(texts, self._is_known)
        is_empty = np.isnan(shares)
        faults = np.where(self.strange_shares(shares), np.where(is_empty, _EMPTY, _UNKNOWN), 0)
        if self.topic:
            assert embed is not None
            rest = np.flatnonzero((faults == 0) & ~is_empty)
            is_off = self.topic.is_off([texts[row] for row in rest.tolist()], shares[rest], embed)
            faults[rest[is_off]] = _OFF_TOPIC
        return faults

    def shares(self, texts: Texts) -> Floats:
        """Return the share of each text's distinct words that are known, or NaN if it has none."""
        return known_shares(texts, self._is_known)

    def strange_shares(self, shares: Floats) -> Flags:
        """Return a mask of the strange texts, given their `known_shares`."""
        return np.where(np.isnan(shares), not self.may_be_empty, shares < self.least_share)
