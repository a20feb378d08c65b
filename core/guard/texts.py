"""The guard's verdict on free text: what, if anything, is wrong with each text."""

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.embeddings import Embed
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.free_text.known_words import TEXT_FAULTS
from demur.core.guard.guard import Guard


def find_text_faults(guard: Guard, rows: Rows, embed: Embed | None) -> Ints:
    """Return each text's position in `TEXT_FAULTS`, as [rows, `guard.known_words`].

    A text that an ensemble knows as a category has no fault.
    """
    faults = np.zeros((len(rows), len(guard.known_words)), np.int8)
    texts = np.empty(rows.cells.shape, object) if rows.unseen is None else rows.unseen
    for place, words in enumerate(guard.known_words):
        judged = ~(rows.cells[:, words.column] >= 0)
        faults[judged, place] = words.faults(texts[judged, words.column].tolist(), embed)
    return faults


def name_text_faults(guard: Guard, schema: Schema, faults: Ints) -> dict[int, dict[str, str]]:
    """Map the position of each row that has `faults` to their names, by column."""
    by_row: dict[int, dict[str, str]] = {}
    for row, place in np.argwhere(faults).tolist():
        column = schema.names[guard.known_words[place].column]
        by_row.setdefault(row, {})[column] = TEXT_FAULTS[faults[row, place]]
    return by_row
