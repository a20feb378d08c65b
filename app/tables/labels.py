"""Tell from a file's labels whether they are amounts or classes, and give classes their type."""

import re

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.cells import as_number, is_padded

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,15}(\.0*)?")  # a float holds 15 digits exactly
_MOST_FRACTIONAL_CLASSES = 8  # as many as a classifier takes
_MOST_WHOLE_CLASSES = 10  # more are an amount, unless they are numbered like classes
_ROWS_OF_A_CLASS = 5  # what a value needs to pass for a class, where the values speak against it
_FEWEST_MEAN_ROWS = 3  # whole numbers that recur less often are an amount, however few they are


def is_quantity(numbers: Floats) -> bool:
    """Say whether a numeric target is an amount, and not a code for a class."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= 2:
        return False
    if (values % 1).any():
        return len(values) > _MOST_FRACTIONAL_CLASSES or bool(counts.mean() < _ROWS_OF_A_CLASS)
    if counts.mean() < _FEWEST_MEAN_ROWS:
        return True
    are_numbered = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    if are_numbered and counts.min() >= _ROWS_OF_A_CLASS:
        return False
    return len(values) > _MOST_WHOLE_CLASSES


def typed_classes(texts: Array) -> Array:
    """Return labels as booleans or whole numbers, if all are such, and otherwise as text.

    Nothing may be lost by it, so 01 stays text. A missing label stays None.
    """
    distinct = set(texts.tolist()) - {None}
    typed: dict[str, object] = {}
    if distinct <= {"true", "false"}:
        typed = {text: text == "true" for text in distinct}
    elif all(_WHOLE_NUMBER.fullmatch(text) and not is_padded(text) for text in distinct):
        typed = {text: int(as_number(text) or 0) for text in distinct}
    return np.array([typed.get(text, text) for text in texts.tolist()], object)
