"""Columns of numbers."""

import re
from typing import final

from demur.core.data.cells import as_number
from demur.core.data.kinds.base import QuantityKind

# Digits among marks, symbols and the letters that pass for digits: 1O5, 1,234.5, $12 or 1.2.3.
_GARBLED = re.compile(r"(?=.*[0-9])[-+\u2212(]*[0-9OoIl.,:/'\u2019\s$€£¥%]+[-)]?")
# A number with a unit or a stray letter: 12 kg or 12a. A bound such as "5 or more" is a word.
_WITH_LETTERS = re.compile(r"[+-]?[0-9][0-9.,]*\s*(?:[^\W\d_]|[°/²³])+[0-9.]*")
_DATE = re.compile(r"[0-9]+-[0-9]+-[0-9]+.*")  # what a spreadsheet makes of some numbers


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

    def is_miswritten(self, text: str) -> bool:
        """Return whether a text is a number that is mistyped, or formatted unlike the others."""
        patterns = (_GARBLED, _WITH_LETTERS, _DATE)
        return super().is_miswritten(text) or any(pattern.fullmatch(text) for pattern in patterns)

    def write(self, cell: float) -> float:
        """Return the cell as a Python float."""
        return float(cell)


NUMBER = Number()
