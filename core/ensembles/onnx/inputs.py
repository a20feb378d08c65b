"""Turn a model's rows into the tensors that an ensemble from elsewhere takes."""

from collections.abc import Collection, Sequence

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.data.cells import Vocabulary, as_number, as_text
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.errors import MismatchError

_BOOLEANS = {"true": 1.0, "false": 0.0}


class Feed:
    """Makes the tensor [rows, columns] for one input, from rows that a model has encoded."""

    def __init__(
        self,
        model_schema: Schema,
        ensemble_schema: Schema,
        names: Sequence[str],
        dtype: type,
        missing_text: str = "",
        lower_cased: Collection[str] = (),
    ) -> None:
        """Prepare to give the ensemble's columns called `names`, in this order.

        `dtype` is the tensor's NumPy type, or `object` for text. In text, a missing value is
        written as `missing_text`, and the columns named in `lower_cased` are lowered. Raise if
        numbers are wanted and a column cannot give them.
        """
        self._model_schema = model_schema
        self._dtype = np.dtype(dtype)
        self._missing_text = missing_text
        self._is_lowered = [name in lower_cased for name in names]
        model_columns = model_schema.locate(ensemble_schema)
        self._columns = model_columns[[ensemble_schema.positions.exact[name] for name in names]]
        # Both of these are by a column's position in the tensor.
        self._spellings: dict[int, dict[str, str]] = {}
        self._category_numbers: dict[int, Floats] = {}
        for position, (name, column) in enumerate(zip(names, self._columns, strict=True)):
            categories = ensemble_schema.categories.get(name, ())
            if categories:
                model_categories = model_schema.categories[model_schema.names[column]]
                self._spellings[position] = _match_spellings(model_categories, categories)
            if dtype is not object and not model_schema.column_kinds[column].is_plain_number:
                self._category_numbers[position] = _as_numbers(model_schema, column, categories)

    def __call__(self, rows: Rows) -> tuple[Array, Flags | None]:
        """Return the tensor, and a mask of the rows that its type cannot hold.

        Integers cannot hold a missing value or a fraction. For text and floats the mask is None.
        """
        if self._dtype.kind == "O":
            texts = [self._texts(rows, position) for position in range(len(self._columns))]
            return np.array(texts, object).T, None
        cells = rows.cells[:, self._columns]
        for position, numbers in self._category_numbers.items():
            # A missing or unseen category has the code -1, which picks the NaN at the end.
            codes = np.nan_to_num(cells[:, position], nan=-1).astype(np.int64)
            cells[:, position] = numbers[codes]
        with np.errstate(over="ignore", invalid="ignore"):
            tensor = cells.astype(self._dtype, order="C")
        if self._dtype.kind == "f":
            return tensor, None
        return tensor, (tensor != cells).any(axis=1)

    def _texts(self, rows: Rows, position: int) -> list[str]:
        """Return the tensor's column at this position as text, spelt as the ensemble knows it."""
        spellings = self._spellings.get(position, {})
        texts = [
            self._missing_text if value is None else spellings.get(value) or as_text(value)
            for value in rows.values(self._model_schema, self._columns[position])
        ]
        return [text.lower() for text in texts] if self._is_lowered[position] else texts


def _match_spellings(
    model_categories: tuple[str, ...], ensemble_categories: tuple[str, ...]
) -> dict[str, str]:
    """Return the ensemble's spelling of each of the model's categories that it knows."""
    vocabulary = Vocabulary(ensemble_categories)
    spellings = {}
    for category in model_categories:
        position = vocabulary.find(category)
        if position is not None:
            spellings[category] = ensemble_categories[position]
    return spellings


def _as_numbers(schema: Schema, column: int, ensemble_categories: Sequence[str]) -> Floats:
    """Return the number that each category of a model's column spells, followed by one NaN.

    That lets categories such as "true" or "3" go to an ensemble that takes numbers. Raise if the
    column is not text, or if a category that the ensemble knows is no number.
    """
    name = schema.names[column]
    kind = schema.column_kinds[column]
    if not kind.is_text or any(_read_number(text) is None for text in ensemble_categories):
        raise MismatchError(
            f"The ensemble takes {name!r} as a number, but the model reads it as "
            f"{kind.name}. Put the encoding inside the "
            "ensemble, with one input a column, or name only numeric columns in `columns`."
        )
    numbers = [_read_number(text) for text in schema.categories[name]]
    return np.array([*numbers, np.nan], np.float64)  # NumPy stores None as NaN


def _read_number(text: str) -> float | None:
    """Return the number that a text spells, with true as 1 and false as 0, or else None."""
    return _BOOLEANS.get(text.lower(), as_number(text))
