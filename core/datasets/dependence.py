"""What ties a table's rows together: an identifier that repeats, copies, or a time.

`SplitOptions` is what the user says about that, and `Dependence` is what a model records of it.
The module `ties` gets from the one to the other.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from demur.core.data.cells import Vocabulary, as_text, quoted
from demur.core.data.kinds import ColumnKind
from demur.core.data.schema import Schema
from demur.core.errors import OptionError
from demur.core.records import Record, require

UNNAMED = "group"  # what groups are called if they came from no named column
_FARTHEST_DATE = 1e7  # days from 1970; a date within so many can still be written


@dataclass(frozen=True)
class Dependence(Record):
    """What tied a model's training rows together. A new row's figures depend on its own ties."""

    grouped_by: str | None = None  # the column whose values mark the groups
    copies: bool = False  # whether many rows were copies or near copies of others
    time: str | None = None  # the column that says when each row happened
    until: float | None = None  # the last time, as a cell
    found: bool = False  # whether demur took any of this from the rows, unasked
    runs: tuple[str, ...] = ()  # the columns that mark the groups together, if no one column does
    knows_entities: bool = False  # whether a new row's cells show if its entity was trained on

    @property
    def ties(self) -> list[str]:
        """A few words for each tie, such as "groups by 'patient'"."""
        ties = []
        if self.grouped_by:
            ties.append(f"groups by {self.grouped_by!r}")
        if self.copies:
            ties.append("copies")
        if self.time:
            ties.append(f"time by {self.time!r}")
        return ties

    def check(self, schema: Schema) -> None:
        """Refuse runs or a time from a file that the model's schema cannot have."""
        require(set(self.runs) <= set(schema.names), "runs need their columns")
        if self.time is None:
            return
        require(self.time in schema.names and self.until is not None, "a time needs a column")
        if self._time_kind(schema).is_timestamp:
            require(abs(self.until or 0) < _FARTHEST_DATE, "dates must be real")

    def last_time(self, schema: Schema) -> str:
        """Return the last time of the training rows as text. There must be a time."""
        assert self.until is not None
        kind = self._time_kind(schema)
        return kind.show(self.until) if kind.is_timestamp else as_text(self.until)

    def sentences(self, schema: Schema) -> list[str]:
        """Return a sentence for each tie, which tells the user what the figures are for."""
        sentences = []
        if self.grouped_by:
            sentences.append(self._groups_sentence(schema))
        if self.copies:
            sentences.append(
                "Many rows are copies or near copies of others. They are kept together, so the "
                "figures are for rows that have no such twin in training."
            )
        if self.time:
            sentences.append(
                f"{self.time!r} is the rows' time. Rows of the period after "
                f"{self.last_time(schema)} get the figures of forecasts."
            )
        return sentences

    def _groups_sentence(self, schema: Schema) -> str:
        """Say what the groups are, and whether known ones have figures of their own."""
        if self.runs:
            shared = f"{', '.join(map(repr, self.runs[:-1]))} and {self.runs[-1]!r}"
        elif self.grouped_by in schema.stems:
            shared = f"the stem of {self.grouped_by!r}"
        else:
            shared = repr(self.grouped_by)
        subject = "Consecutive rows" if self.runs and not self.knows_entities else "Rows"
        if self.knows_entities:
            outcome = "Each row gets the figures of its situation: a new one, or a known one."
            return f"{subject} that share {shared} are kept together, as one entity. {outcome}"
        return (
            f"{subject} that share {shared} are kept together, so the figures are for rows of "
            "new groups."
        )

    def _time_kind(self, schema: Schema) -> ColumnKind:
        """Return the kind of the time's column."""
        return schema.column_kinds[schema.names.index(self.time)]


class SplitOptions(NamedTuple):
    """What the user says about the ties between training rows."""

    groups: Any = None  # a value for each row, or a column's name
    time: str | int | None = None  # a column's name or position
    independent: bool = False  # look for no ties beyond those two
    inputs: Collection[str | int] = ()  # columns that are inputs, whatever they look like
    grouped_by: str | None = None  # the name of `groups`, if they carry none


def find_column(names: Sequence[str], option: str, column: str | int) -> int:
    """Return the position among `names` of the column that an option gives by name or position."""
    position = column if isinstance(column, int) else Vocabulary(list(names)).find(str(column))
    if position is None or not 0 <= position < len(names):
        raise OptionError(f"{option} names {quoted(column)}, which is not a column of the rows.")
    return position
