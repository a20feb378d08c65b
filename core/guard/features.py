"""What the guard looks at in a row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

from demur.core.arrays import Floats
from demur.core.data.schema import Schema
from demur.core.records import Record, require


class GuardFeatures(Record, ABC):
    """Turns a row's cells into the figures that the guard judges, which are its *features*."""

    @abstractmethod
    def check(self, schema: Schema) -> None:
        """Refuse features from a file that cannot be computed from rows of this schema."""

    @abstractmethod
    def names(self, schema: Schema) -> Sequence[str]:
        """Return each feature's name, by which a user is told what made a row unfamiliar."""

    @abstractmethod
    def of(self, cells: Floats) -> Floats:
        """Turn cells [rows, columns] into features [rows, features]."""


@final
@dataclass(frozen=True, eq=False)
class TableCells(GuardFeatures):
    """The features of a table, which are its cells as they are."""

    def check(self, schema: Schema) -> None:
        """Refuse to judge a signal, whose samples mean little one by one."""
        require(not schema.signal, "the guard must suit the schema")

    def names(self, schema: Schema) -> Sequence[str]:
        """Return the names of the columns."""
        return schema.names

    def of(self, cells: Floats) -> Floats:
        """Return the cells unchanged."""
        return cells
