"""The guard of formats 1 and 2, and its conversion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import final

from demur.core.arrays import Floats
from demur.core.data.schema import Schema
from demur.core.ensembles.traces import TRAITS, trace_traits
from demur.core.free_text.known_words import KnownWords
from demur.core.guard.features import GuardFeatures, TableCells
from demur.core.guard.guard import Guard
from demur.core.guard.traits import Traits
from demur.core.records import F32, F64, I32, Record, require


@final
@dataclass(frozen=True, eq=False)
class SingleTraceTraits(GuardFeatures):
    """What a guard of format 1 looks at in a signal: the `TRAITS` of the row as one trace.

    A converted model keeps them when it is saved, so files of later formats may hold them too.
    """

    def check(self, schema: Schema) -> None:
        """Refuse to judge a table."""
        require(schema.signal, "the guard must suit the schema")

    def names(self, schema: Schema) -> Sequence[str]:
        """Return the names of the four traits."""
        return TRAITS

    def of(self, cells: Floats) -> Floats:
        """Return the traits [rows, 4] of traces [rows, samples]."""
        return trace_traits(cells)


@dataclass(frozen=True, eq=False)
class EarlierGuard(Record):
    """A guard as formats 1 and 2 stored it, with `signal` and `traits` in place of `features`."""

    limits: F64
    joint: I32
    scaling: F64
    axes: F32
    most_blanks: int
    most_distance: float
    signal: bool
    closed: tuple[int, ...] = ()
    decisive: dict[str, F64] = field(default_factory=dict)
    known_words: tuple[KnownWords, ...] = ()
    traits: Traits | None = None  # of a signal, in format 2

    def converted(self) -> Guard:
        """Return an unchecked guard of today's format that finds the same rows unfamiliar."""
        return Guard(
            features=self._features(),
            limits=self.limits,
            joint=self.joint,
            scaling=self.scaling,
            axes=self.axes,
            most_blanks=self.most_blanks,
            most_distance=self.most_distance,
            closed=self.closed,
            decisive=self.decisive,
            known_words=self.known_words,
        )

    def _features(self) -> GuardFeatures:
        """Return what the guard looks at in a row."""
        if self.signal:
            return self.traits or SingleTraceTraits()
        require(self.traits is None, "the guard must suit the schema")
        return TableCells()
