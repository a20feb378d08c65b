"""Turn a column of the training rows into an identifier, which only picks a row's situation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur.core.arrays import Array
from demur.core.data.kinds.identifier import (
    IDENTIFIER,
    encode_identifiers,
)
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema


def as_identifier(
    schema: Schema, rows: Rows, column: int, values: Array, tokens: Sequence[int] | None = None
) -> tuple[Schema, Rows]:
    """Return copies of the schema and the rows, in which the column at a position is an identifier.

    `values` [rows] are the column as the user gave it. `tokens` are the positions of the parts of
    a name that make its stem, as in `stem_of`. With none, the whole name counts.
    """
    name = schema.names[column]
    kinds = schema.kinds.copy()
    kinds[column] = IDENTIFIER.code
    typical = schema.typical.copy()
    typical[column] = 0.0
    stems = {other: stem for other, stem in schema.stems.items() if other != name}
    if tokens is not None and len(tokens):
        stems[name] = tuple(map(int, tokens))
    schema = replace(
        schema,
        kinds=kinds,
        typical=typical,
        categories={other: texts for other, texts in schema.categories.items() if other != name},
        free_text=tuple(other for other in schema.free_text if other != name),
        stems=stems,
        gap_codes={other: codes for other, codes in schema.gap_codes.items() if other != name},
        flags=tuple(other for other in schema.flags if other != name),
        rare_categories={
            other: hashes for other, hashes in schema.rare_categories.items() if other != name
        },
        words={other: words for other, words in schema.words.items() if other != name},
    )
    encoded = encode_identifiers(values.tolist(), name, stems.get(name))
    cells = rows.cells.copy()
    cells[:, column] = encoded.cells
    unseen = np.empty(cells.shape, object) if rows.unseen is None else rows.unseen.copy()
    unseen[:, column] = encoded.unseen
    return schema, Rows(cells, unseen)
