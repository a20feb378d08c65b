"""Columns that name a row's entity, such as a customer's number, and are no inputs."""

import hashlib
import re
from collections.abc import Sequence
from typing import final

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import DEFUSED, Vocabulary, as_text, is_missing
from demur.core.data.kinds.base import ColumnKind, EncodedColumn
from demur.core.data.table import factorise

_PART = re.compile(r"[^\W_]+")  # a run of letters and digits
# How programs write a number that has been a float: 7.0, 7.50 or 1e+05. A code like 12e4 is none.
_WRITTEN_FLOAT = re.compile(r"-?[0-9]{1,15}(\.[0-9]*|(\.[0-9]*)?[eE][+-][0-9]{1,2})")
_HASH_BITS = 52  # a float holds so many exactly, and a million names are unlikely to collide


@final
class Identifier(ColumnKind):
    """A name that only tells whether the model has met a row's entity. Rows may lack it.

    The cell is a hash, which is a positive whole number, and the text itself travels beside it.
    """

    code = 5
    name = "identifier"

    def encode(
        self, values: Array, name: str, categories: Vocabulary, first_row: int
    ) -> EncodedColumn:
        """Return the hash of each whole name, and its text."""
        return encode_identifiers(values.tolist(), name, None, first_row)

    def decode(self, cell: float, categories: Sequence[str]) -> None:
        """Return None, since a name cannot be recovered from its hash."""
        return


IDENTIFIER = Identifier()


def identifier_text(value: object) -> str | None:
    """Return the one spelling of an identifier, or None if it is missing.

    So 7, 7.0, "7.0" and " 7" all give "7". Case and leading zeros are kept, since they may be all
    that tells two codes apart.
    """
    if is_missing(value):
        return None
    text = as_text(value).strip()
    if "'" in text:
        text = re.sub(DEFUSED, r"\1\2", text)
    return as_text(float(text)) if _WRITTEN_FLOAT.fullmatch(text) else text


def parts_of(text: str) -> list[str]:
    """Return the runs of letters and digits in a name: lab2_P007_3 has lab2, P007 and 3."""
    return _PART.findall(text)


def stem_of(text: str, tokens: Sequence[int] | None) -> str:
    """Return the parts of a name at the positions `tokens`: (0, 1) of lab2_P007_3 is lab2_P007.

    Negative positions count from the end. With no `tokens`, or too few parts, it is the whole name.
    """
    if not tokens:
        return text
    parts = parts_of(text)
    if not all(-len(parts) <= position < len(parts) for position in tokens):
        return text
    return "_".join(parts[position] for position in tokens)


def encode_identifiers(
    values: list[object], name: str, tokens: Sequence[int] | None, first_row: int = 1
) -> EncodedColumn:
    """Return the hash of each value's stem, and its whole text, for the column called `name`.

    An error names the row at fault, counting from `first_row`.
    """
    distinct, places = factorise(values, name, first_row)
    texts = [identifier_text(value) for value in distinct]
    cells = [np.nan if text is None else _hash_of(stem_of(text, tokens)) for text in texts]
    has_texts = any(text is not None for text in texts)
    unseen = np.array(texts, object)[places] if has_texts else None
    return EncodedColumn(np.array(cells, np.float64)[places], unseen)


def _hash_of(text: str) -> float:
    """Return a positive whole number that stands for a text, on any machine and in any release."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return float(1 + (int.from_bytes(digest, "big") >> (64 - _HASH_BITS)))
