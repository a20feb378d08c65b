"""Tell a column that names its rows from one that describes them."""

import re

import numpy as np

from demur.core.arrays import Array

_NAME = re.compile(r"(?i:^id[_ .-]|(^|[_ .-])(id|uuid|guid|key|index|nr|no\.?)$)|[a-z](Id|ID)$")
_ENOUGH = 20  # rows, for all of them differing to mean anything


def is_named_like_one(name: str) -> bool:
    return bool(_NAME.search(name))


def is_identifier(name: str, values: Array) -> bool:
    """Text that differs in nearly every row, a row counter, or many values under a name like id."""
    if values.dtype.kind == "M":
        return False
    if values.dtype.kind == "O":
        present = [text for text in values.tolist() if text is not None]
        distinct = len(set(present))
        unique = distinct >= max(0.95 * len(present), _ENOUGH)
    else:
        if (values % 1 > 0).any():
            return False
        distinct = len(np.unique(values))
        unique = distinct == len(values) >= _ENOUGH and np.ptp(values) == distinct - 1
    return bool(unique or (is_named_like_one(name) and distinct > max(len(values) / 5, 2)))


def is_empty(values: Array) -> bool:
    if values.dtype.kind == "O":
        return all(text is None for text in values)
    return bool(np.isnan(values).all())
