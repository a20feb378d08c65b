"""Tell a column that names its rows from one that describes them."""

import re

import numpy as np

from demur.core.arrays import Array

_ID = re.compile(r"(?i:^id[_ .-]|(^|[_ .-])(id|uuid|guid)$)|[a-z](Id|ID)$")
_PERHAPS = re.compile(r"(^|[_ .-])(key|index|nr|no|number)\.?$", re.IGNORECASE)  # or price_index
_ENOUGH = 20  # rows, for all of them differing to mean anything


def is_named_like_one(name: str) -> bool:
    return bool(_ID.search(name) or _PERHAPS.search(name))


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
        unique = distinct == len(values) >= _ENOUGH and (
            np.ptp(values) == distinct - 1 or is_named_like_one(name)
        )
    return bool(unique or (_ID.search(name) and distinct > max(len(values) / 5, 2)))


def is_empty(values: Array) -> bool:
    if values.dtype.kind == "O":
        return all(text is None for text in values)
    return bool(np.isnan(values).all())
