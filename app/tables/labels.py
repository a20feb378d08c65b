"""From a column of text to labels, and the task that they imply."""

import re
from collections import Counter, defaultdict

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.cells import as_number, fold, is_padded

_WHOLE = re.compile(r"[+-]?[0-9]{1,15}(\.0*)?")
_RARE = 0.05  # of a commoner spelling's count


def is_quantity(numbers: Floats) -> bool:
    """Whether a numeric target is an amount, and not a code for a class."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= 2:
        return False
    if (values % 1).any():
        return len(values) > 8 or bool(counts.mean() < 5)
    numbered = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    return bool(counts.mean() < 3 or (len(values) > 10 and not (numbered and counts.min() >= 5)))


def typed_classes(texts: Array) -> Array:
    """Whole numbers and booleans become such, if nothing is lost by it: 01 stays text."""
    distinct = set(texts.tolist()) - {None}
    typed: dict[str, object] = {}
    if distinct <= {"true", "false"}:
        typed = {text: text == "true" for text in distinct}
    elif all(_WHOLE.fullmatch(text) and not is_padded(text) for text in distinct):
        typed = {text: int(as_number(text) or 0) for text in distinct}
    return np.array([typed.get(text, text) for text in texts.tolist()], object)


def one_spelling(name: str, texts: Array, notes: list[str]) -> Array:
    """A rare "Rent" among many "rent" is a slip. Common ones, like Aa and AA, may differ."""
    counts = Counter(texts.tolist())
    alike = defaultdict(list)
    for text, _ in counts.most_common():
        if text is not None:
            alike[fold(text).rstrip(".")].append(text)
    usual, apart = {}, []
    for first, *others in alike.values():
        for other in others:
            if counts[other] <= _RARE * counts[first] or counts[other] == 1 < counts[first] - 3:
                usual[other] = first
            else:
                apart.append((first, other))
    for slip, meant in list(usual.items())[:3]:
        notes.append(f"In {name!r}, the rare spelling {slip!r} was read as {meant!r}.")
    for first, other in apart[:3]:
        notes.append(f"In {name!r}, {first!r} and {other!r} count as different values.")
    return np.array([usual.get(text, text) for text in texts.tolist()], object) if usual else texts
