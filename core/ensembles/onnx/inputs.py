"""The model's rows as the tensors that a graph takes."""

from collections.abc import Sequence

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.data import cells as cell
from demur.core.data.rows import Rows
from demur.core.data.schema import AMOUNTS, KINDS, TEXT, Schema
from demur.core.errors import MismatchError

_TRUTH = {"true": 1.0, "false": 0.0}


class Feed:
    """Makes one [rows, columns] tensor. `own` is the ensemble's schema, `schema` the model's."""

    def __init__(
        self, schema: Schema, own: Schema, names: Sequence[str], dtype: type, missing: str = ""
    ) -> None:
        located = schema.locate(own)
        self._schema, self._dtype, self._gap = schema, np.dtype(dtype), missing
        self._columns = located[[own.positions.exact[name] for name in names]]
        self._spellings: dict[int, dict[str, str]] = {}  # the model's categories in the ensemble's
        self._numbers: dict[int, Floats] = {}
        for place, (name, j) in enumerate(zip(names, self._columns, strict=True)):
            if name in own.categories:
                theirs, ours = own.categories[name], schema.categories[schema.names[j]]
                found = map(cell.Vocabulary(theirs).find, ours)
                pairs = zip(ours, found, strict=True)
                self._spellings[place] = {c: theirs[at] for c, at in pairs if at is not None}
            if dtype is not object and schema.kinds[j] not in AMOUNTS:
                self._numbers[place] = _as_numbers(schema, j, own.categories.get(name, ()))

    def __call__(self, rows: Rows) -> tuple[Array, Flags | None]:
        """The tensor, and the rows that its type cannot hold, such as a gap among integers."""
        if self._dtype.kind == "O":
            texts = [self._texts(rows, place) for place in range(len(self._columns))]
            return np.array(texts, object).T, None
        cells = rows.cells[:, self._columns]
        for place, numbers in self._numbers.items():
            cells[:, place] = numbers[np.nan_to_num(cells[:, place], nan=-1).astype(np.int64)]
        with np.errstate(over="ignore", invalid="ignore"):
            tensor = cells.astype(self._dtype, order="C")
        return tensor, None if self._dtype.kind == "f" else (tensor != cells).any(axis=1)

    def _texts(self, rows: Rows, place: int) -> list[str]:
        spelling = self._spellings.get(place, {})
        return [
            self._gap if value is None else spelling.get(value) or cell.as_text(value)
            for value in rows.values(self._schema, self._columns[place])
        ]


def _as_numbers(schema: Schema, column: int, expected: Sequence[str]) -> Floats:
    """Categories such as true or 3 by their position, with NaN last for gaps and unseen ones."""

    def read(text: str) -> float | None:
        return _TRUTH.get(text.lower(), cell.as_number(text))

    name = schema.names[column]
    if schema.kinds[column] != TEXT or None in map(read, expected):
        raise MismatchError(
            f"The ensemble takes {name!r} as a number, but the model reads it as "
            f"{KINDS[schema.kinds[column]]}. Put the encoding inside the "
            "ensemble, with one input a column, or name only numeric columns in `columns`."
        )
    return np.array([*map(read, schema.categories[name]), None], np.float64)
