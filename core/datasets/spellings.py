"""Mend slips in the spelling of a category or a label."""

from collections import Counter, defaultdict

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import fold

_MOST_SLIPS = 0.05  # of the usual spelling's count; a commoner spelling may be meant
_FEWEST_BESIDE_LONE_SLIP = 5  # in a small table, one row against so many is a slip too
_MOST_NOTES = 3  # of each sort for a column, which is enough to show the trouble


def one_spelling(name: str, texts: Array, notes: list[str]) -> Array:
    """Return the column `name` with its rare spellings replaced by the usual ones.

    A rare "Rent" among many "rent" is a slip, while common spellings such as Aa and AA may differ
    in meaning. Both are remarked on in `notes`. `texts` holds text or None, and is itself returned
    if it has no slips.
    """
    counts = Counter(texts.tolist())
    spellings_by_word = defaultdict(list)
    for text, _ in counts.most_common():
        if text is not None:
            spellings_by_word[fold(text).rstrip(".")].append(text)

    corrections = {}
    distinct_pairs = []
    for usual, *variants in spellings_by_word.values():
        for variant in variants:
            if _is_slip(counts[variant], counts[usual]):
                corrections[variant] = usual
            else:
                distinct_pairs.append((usual, variant))

    for slip, usual in list(corrections.items())[:_MOST_NOTES]:
        notes.append(f"In {name!r}, the rare spelling {slip!r} was read as {usual!r}.")
    for usual, variant in distinct_pairs[:_MOST_NOTES]:
        notes.append(f"In {name!r}, {usual!r} and {variant!r} count as different values.")
    if not corrections:
        return texts
    return np.array([corrections.get(text, text) for text in texts.tolist()], object)


def _is_slip(count: int, usual_count: int) -> bool:
    """Say whether a spelling is so much rarer than the usual one that it was not meant."""
    if count == 1 and usual_count >= _FEWEST_BESIDE_LONE_SLIP:
        return True
    return count <= _MOST_SLIPS * usual_count
