"""Words that stand among numbers, dates or times, such as "T", "other" or "<7".

Each is a value of its own. Its cell is a missing number that carries the word's code, as
`demur.core.kernels.word_cells` describes. The code comes from the spelling alone, so it is the same
in every schema.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.cells import as_text, fold, quoted
from demur.core.kernels.word_cells import CODE_SHIFT, LARGEST_CODE, QUIET_NAN, word_codes

_NOTED_COLUMNS = 8  # keeps the summary of a wide table short
_NOTED_WORDS = 6  # of a column; so many fit on a line


def code_of_word(word: str) -> int:
    """Return a word's code, which is above 0, and the same whatever its case and padding."""
    return 1 + zlib.crc32(fold(word).encode(errors="replace")) % LARGEST_CODE


def cell_of_word(word: str) -> float:
    """Return the cell that stands for a word. It is a NaN."""
    return float(np.int64(QUIET_NAN | code_of_word(word) << CODE_SHIFT).view(np.float64))


def word_in(cell: float, words: Sequence[str]) -> str | None:
    """Return the one of a column's `words` that a cell stands for, or None."""
    code = word_codes(np.array(cell, np.float64))
    if not code:
        return None
    return next((word for word in words if code_of_word(word) == code), None)


def are_gaps(cells: Floats) -> Flags:
    """Return a mask of the cells that hold neither a value nor a word."""
    return np.asarray(np.isnan(cells) & (word_codes(cells) == 0))


def list_words(distinct_values: Sequence[Any], counts: Ints) -> tuple[str, ...]:
    """Return the words for a schema, each in its commonest spelling, the commonest first."""
    spellings: dict[str, str] = {}
    for place in np.argsort(-counts, kind="stable").tolist():
        text = as_text(distinct_values[place]).strip()
        spellings.setdefault(fold(text), text)
    return tuple(spellings.values())


def notes_on_words(words_by_column: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a sentence for the user on each of the first few columns that have words."""
    notes = []
    for name, words in list(words_by_column.items())[:_NOTED_COLUMNS]:
        listed = ", ".join(map(quoted, words[:_NOTED_WORDS]))
        if len(words) > _NOTED_WORDS:
            listed += f" and {len(words) - _NOTED_WORDS} more"
        kept = "is kept as a value of its own"
        if len(words) > 1:
            kept = "are kept as values of their own"
        notes.append(f"In {name!r}, {listed} {kept}.")
    if len(words_by_column) > _NOTED_COLUMNS:
        notes.append(f"In all, {len(words_by_column):,} columns have such words.")
    return notes
