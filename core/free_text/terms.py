"""Cut free text into hashed terms: words, pairs of words, and runs of letters."""

import unicodedata
from collections.abc import Iterator

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.kinds.free_text import Texts
from demur.core.kernels.words import TERM_BITS, TERMS_PER_CHARACTER, hash_terms

MOST_CHARACTERS = 10_000  # of a cell; the rest is not read
_AT_ONCE = 200_000  # characters


def terms_of(texts: Texts, spelled: bool) -> Iterator[tuple[Ints, Ints, Ints]]:
    """A few texts at a time: each distinct term's text, the term, and how often it stands there."""
    folded = [
        unicodedata.normalize("NFKC", (text or "")[:MOST_CHARACTERS]).casefold()[:MOST_CHARACTERS]
        for text in texts
    ]
    ends, first = np.cumsum([0, *map(len, folded)]), 0
    while first < len(texts):
        last = int(np.searchsorted(ends, ends[first] + _AT_ONCE, "right")) - 1
        points = np.frombuffer(
            "".join(folded[first:last]).encode("utf-32-le", errors="replace"), np.int32
        )
        out = np.empty(TERMS_PER_CHARACTER * len(points) + last - first, np.int64)
        count = hash_terms(points, ends[first + 1 : last + 1] - ends[first], spelled, out)
        keys, counts = np.unique(out[:count], return_counts=True)
        yield first + (keys >> TERM_BITS), keys & ((1 << TERM_BITS) - 1), counts
        first = last
