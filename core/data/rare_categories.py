"""Recognise the categories that training saw, but that are too rare for a schema to list.

Such a category is often one person's name or address, so a model holds only a short hash of it.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import fold


def hashes_of(texts: Iterable[str]) -> Array:
    """Return the distinct hashes of some texts, sorted. Case and padding do not change them."""
    return np.unique(np.fromiter(map(_hash_of, texts), np.int32))


def is_among(text: str, hashes: Array) -> bool:
    """Say whether a text is one of those from which `hashes_of` made the hashes."""
    wanted = _hash_of(text)
    place = np.searchsorted(hashes, wanted)
    return bool(place < len(hashes) and hashes[place] == wanted)


def _hash_of(text: str) -> int:
    """Return a hash that fits a signed 32-bit integer."""
    return zlib.crc32(fold(text).encode(errors="replace")) - 2**31
