"""The kinds of column, each in a module of its own, and the list of all of them.

A kind knows how to recognise its cells, encode them as floats, make features of them and write them
out again. Other code asks a schema for a column's kind, and then asks the kind what it needs to
know, such as `has_range`. To add a kind, subclass `QuantityKind` and list it in `COLUMN_KINDS`.
"""

from demur.core.data.kinds.base import ColumnKind, Feature, QuantityKind, TrainingColumn
from demur.core.data.kinds.category import CATEGORY
from demur.core.data.kinds.date import DATE
from demur.core.data.kinds.duration import DURATION
from demur.core.data.kinds.free_text import FREE_TEXT
from demur.core.data.kinds.identifier import IDENTIFIER
from demur.core.data.kinds.number import NUMBER
from demur.core.data.kinds.time_of_day import TIME_OF_DAY

__all__ = [
    "CATEGORY",
    "COLUMN_KINDS",
    "DATE",
    "DURATION",
    "FREE_TEXT",
    "IDENTIFIER",
    "NUMBER",
    "TIME_OF_DAY",
    "ColumnKind",
    "Feature",
    "QuantityKind",
    "TrainingColumn",
    "kind_named",
    "kind_with_code",
    "quantity_kinds",
]

# The order matters. A column gets the first kind that can read all of its cells, so 01:30:00 is a
# time of day, unless another cell of its column is 25:00:00.
COLUMN_KINDS: list[ColumnKind] = [
    NUMBER,
    DATE,
    TIME_OF_DAY,
    DURATION,
    CATEGORY,
    FREE_TEXT,
    IDENTIFIER,
]


def quantity_kinds() -> list[QuantityKind]:
    """Return the kinds that are recognised by parsing cells, in the order in which to try them."""
    return [kind for kind in COLUMN_KINDS if isinstance(kind, QuantityKind)]


def kind_with_code(code: int) -> ColumnKind:
    """Return the kind that a schema stores as `code`. The code of text gives `CATEGORY`."""
    for kind in COLUMN_KINDS:
        if kind.code == code:
            return kind
    raise ValueError(f"No kind of column has the code {code}.")


def kind_named(name: str) -> ColumnKind:
    """Return the kind that the API calls `name`. The name "text" gives `CATEGORY`."""
    for kind in COLUMN_KINDS:
        if kind.name == name:
            return kind
    raise ValueError(f"No kind of column is called {name!r}.")
