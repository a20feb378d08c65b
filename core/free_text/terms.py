"""Cut free text into hashed terms: the whole text, its words, pairs of words and runs of letters.

A *term* is a number of `TERM_BITS` bits, which has its kind above its hash.
"""

import unicodedata
from collections.abc import Iterator

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.kinds.free_text import Texts
from demur.core.kernels.words import TERM_BITS, TERMS_PER_CHARACTER, hash_terms

MOST_CHARACTERS = 10_000  # of a cell; the rest is not read, which bounds the work for a row
FEWEST_GROUPS = 2  # a term that a single row or group has would only point to that one
_CHARACTERS_AT_ONCE = 200_000  # bounds the memory that the terms take
_TERM_COUNT = 1 << TERM_BITS
_TERM_MASK = _TERM_COUNT - 1


def terms_of(texts: Texts, spelled: bool) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield the terms of a few texts at a time. Runs of letters count only if `spelled`.

    Each batch is three arrays with an entry for each distinct term of each text: the text's
    position in `texts`, the term, and how often it stands there.
    """
    folded = [
        unicodedata.normalize("NFKC", (text or "")[:MOST_CHARACTERS]).casefold()[:MOST_CHARACTERS]
        for text in texts
    ]
    offsets = np.cumsum([0, *map(len, folded)])
    start = 0
    while start < len(texts):
        stop = int(np.searchsorted(offsets, offsets[start] + _CHARACTERS_AT_ONCE, "right")) - 1
        encoded = "".join(folded[start:stop]).encode("utf-32-le", errors="replace")
        code_points = np.frombuffer(encoded, np.int32)
        text_ends = offsets[start + 1 : stop + 1] - offsets[start]
        # The kernel writes a key for each term, which has the text's position above the term.
        keys = np.empty(TERMS_PER_CHARACTER * len(code_points) + stop - start, np.int64)
        key_count = hash_terms(code_points, text_ends, spelled, keys)
        distinct_keys, counts = np.unique(keys[:key_count], return_counts=True)
        yield start + (distinct_keys >> TERM_BITS), distinct_keys & _TERM_MASK, counts
        start = stop


def group_counts(texts: Texts, groups: Ints, spelled: bool) -> Ints:
    """Return, for every possible term, how many of the texts' `groups` [texts] have it."""
    by_group = np.argsort(groups, kind="stable")
    counts = np.zeros(_TERM_COUNT, np.int64)
    # The texts are read group by group, so only a term's last group can reach into the next batch.
    last_group = np.full(_TERM_COUNT, -1)
    for rows, terms, _ in terms_of([texts[row] for row in by_group.tolist()], spelled):
        term_groups = groups[by_group[rows]].astype(np.int64)
        is_uncounted = term_groups != last_group[terms]
        pairs = np.sort((term_groups << TERM_BITS | terms)[is_uncounted])
        distinct_pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        counts += np.bincount(distinct_pairs & _TERM_MASK, minlength=_TERM_COUNT)
        np.maximum.at(last_group, terms, term_groups)
    return counts
