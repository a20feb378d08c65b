"""Columns of numbers."""

from typing import final

from demur.core.data.cells import as_number
from demur.core.data.kinds.base import QuantityKind


@final
class Number(QuantityKind):
    """A number. The cell is the number itself."""

    code = 0
    name = "number"
    plural = "numbers"
    expected = "a number"
    dtype_kinds = "fiub"
    is_plain_number = True

    def parse(self, value: object) -> float | None:
        """Return a number, or a text such as "1.5e3", as a float. True and false give None."""
        return as_number(value)

    def write(self, cell: float) -> float:
        """Return the cell as a Python float."""
        return float(cell)


NUMBER = Number()
