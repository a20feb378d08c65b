"""The novelty guard: is this row like the training rows at all?

CONF cannot tell, since members extrapolate alike. So the guard looks at the input alone: each
feature's range, each positive feature against what the others predict for it, the number of blanks,
and the distance from the cloud of training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.schema import Schema
from demur.core.data.words import are_gaps
from demur.core.free_text.known_words import KnownWords
from demur.core.guard.features import GuardFeatures
from demur.core.guard.traits import Traits
from demur.core.kernels import guard as kernels
from demur.core.records import F32, F64, I32, Record, require

_BLAMED_FOR_DISTANCE = 5  # features that are named for a row that is odd only as a whole
_MOST_STAND_INS = 16  # for one cell; each costs a further decision
_COMMONEST_STAND_INS = 6  # the categories that are tried in a column that has too many for all
_CLEAR_OF_NOISE = 0.25  # in format 2, an event's envelope scores this far above the cut for noise
_NO_DETAILS = np.empty((0, 0)), np.empty(0)  # the kernel then reports no surprises or distances


class StandIns(NamedTuple):
    """A column in which a cell can be unknown, and the values that such a cell could stand for."""

    column: int
    values: Floats


class Measurement(NamedTuple):
    """The guard's verdict on some rows, with the figures behind it."""

    unfamiliar: Flags  # [rows]
    surprises: Floats  # [rows, joint]: each standardised feature, less what the others predict
    distances: Floats  # [rows]: the squared Mahalanobis distance from the training rows


@dataclass(frozen=True, eq=False)
class Guard(Record):
    """Finds the rows that are unlike the training rows.

    Attributes
    ----------
    features : GuardFeatures
        What it looks at in a row.
    limits : ndarray of shape (4, features)
        Each feature's lowest, highest and smallest positive familiar value, and its number of
        categories, which is -1 if it has none, and -2 for an identifier. `kernels.guard` names
        these rows.
    joint : ndarray of shape (joint,)
        The positions of the continuous features, which are also judged together.
    scaling : ndarray of shape (6, joint)
        How each of those is standardised, and the bounds on its surprise. `kernels.guard` names
        these rows too.
    axes : ndarray of shape (components, joint)
        The directions in which they vary together.
    most_blanks : int
        How many missing values and unknown categories a familiar row may have.
    most_distance : float
        How far from the training rows a familiar row may lie.
    closed : tuple of int
        The columns of categories in which a new category is rare.
    decisive : dict
        Some values of each column that alone gives the outcome away, by its position as a string.
    known_words : tuple of KnownWords
        The words of each column of free text.
    """

    features: GuardFeatures
    limits: F64
    joint: I32
    scaling: F64
    axes: F32
    most_blanks: int
    most_distance: float
    closed: tuple[int, ...] = ()
    decisive: dict[str, F64] = field(default_factory=dict)
    known_words: tuple[KnownWords, ...] = ()

    # Judging rows

    def inspect(self, cells: Floats) -> Flags:
        """Return a mask [rows] of the rows whose cells [rows, columns] are unfamiliar."""
        unfamiliar = np.empty(len(cells), np.bool_)
        features = self.features.of(cells)
        scratch = kernels.scratch(len(features), self.axes)
        kernels.inspect(features, *self._kernel_arguments, *scratch, *_NO_DETAILS, unfamiliar)  # type: ignore[call-arg]
        return unfamiliar

    def measure(self, features: Floats) -> Measurement:
        """Judge rows whose features [rows, features] are already computed, and keep the details."""
        rows = len(features)
        unfamiliar = np.empty(rows, np.bool_)
        surprises = np.empty((rows, len(self.joint)))
        distances = np.empty(rows)
        scratch = kernels.scratch(rows, self.axes)
        kernels.inspect(
            features, *self._kernel_arguments, *scratch, surprises, distances, unfamiliar
        )  # type: ignore[call-arg]
        return Measurement(unfamiliar, surprises, distances)

    @cached_property
    def _kernel_arguments(self) -> tuple[Any, ...]:
        """The fields that the kernel takes, always in the types that it was compiled for."""
        arrays = (self.limits, self.joint, self.scaling, self.axes)
        copies = [np.array(array, order="C") for array in arrays]
        return (*copies, self.most_blanks, float(self.most_distance))

    # Cells that the model cannot read, which `guard.unknowns` tries out

    @cached_property
    def stand_ins(self) -> list[StandIns]:
        """What an unknown cell could stand for, in each closed and then each decisive column."""
        stand_ins = []
        for column in self.closed:
            count = self.limits[kernels.CATEGORIES, column]
            if count > _MOST_STAND_INS:
                count = _COMMONEST_STAND_INS  # categories are numbered from the commonest
            stand_ins.append(StandIns(column, np.arange(count)))
        stand_ins += [StandIns(int(column), values) for column, values in self.decisive.items()]
        return stand_ins

    def unknown(self, cells: Floats) -> Flags:
        """Return a mask [rows, `stand_ins`] of the unknown cells in the columns with stand-ins."""
        codes = cells[:, self.closed]
        category_counts = self.limits[kernels.CATEGORIES, self.closed]
        is_missing = np.isnan(cells[:, [*map(int, self.decisive)]])
        return np.hstack([(codes < 0) | (codes >= category_counts), is_missing])

    def knows_less_than(self, schema: Schema) -> bool:
        """Say whether a cell can be unknown to the guard although the schema lists its value.

        That is so of a missing decisive value, and of a category that a later ensemble brought.
        """
        schema_counts = [len(schema.categories[schema.names[j]]) for j in self.closed]
        guard_counts = self.limits[kernels.CATEGORIES, self.closed]
        return bool(self.decisive or (guard_counts < schema_counts).any())

    # Signals

    @property
    def traits(self) -> Traits | None:
        """The features, if they describe the envelope of a signal."""
        return self.features if isinstance(self.features, Traits) else None

    def look_like_events(self, traces: Floats) -> Flags:
        """Return a mask of the traces [rows, channels, samples] shaped like the training events.

        This asks for more than not to be noise, since a long record has many chances to pass.
        """
        assert self.traits is not None
        if self.traits.noise_test is None:
            least_score = self.limits[kernels.LOW, self.traits.envelope_column] + _CLEAR_OF_NOISE
        else:
            least_score = self.traits.noise_test.event_score
        return np.asarray(self.traits.envelope_scores(traces) >= least_score)

    # Explaining a verdict

    def blame(self, schema: Schema, row: Floats, faulty_texts: Sequence[str] = ()) -> list[str]:
        """Return the names of the features that make an unfamiliar row of cells [columns] so.

        The columns of its `faulty_texts` come last.
        """
        names = self.features.names(schema)
        positions = self._odd_features(self.features.of(row[None])[0])
        blamed = [*(names[int(position)] for position in positions), *faulty_texts]
        if not blamed:  # only its words are left to have made the row unfamiliar
            blamed = [schema.names[words.column] for words in self.known_words]
        return list(dict.fromkeys(blamed))

    def _odd_features(self, features: Floats) -> Ints | list[int]:
        """Run the guard's tests in turn on one row's features [features], until one fails.

        Return the positions of the features that fail it.
        """
        low, high, smallest, category_counts = self.limits
        out_of_range = kernels.out_of_range(features, low, high, smallest)
        if out_of_range.any():
            return np.flatnonzero(out_of_range)

        measurement = self.measure(features[None])
        surprises = measurement.surprises[0]
        too_low = surprises < self.scaling[kernels.BELOW]
        surprising = too_low | (surprises > self.scaling[kernels.ABOVE])
        if surprising.any():
            return np.asarray(self.joint[surprising])
        if len(self.joint) and measurement.distances[0] > self.most_distance:
            return self.joint[np.argsort(-np.abs(surprises))[:_BLAMED_FOR_DISTANCE]]

        new_category = (category_counts >= 0) & ((features < 0) | (features >= category_counts))
        is_gap = are_gaps(features) & (category_counts != kernels.IGNORED)
        blanks = np.flatnonzero(is_gap | new_category)
        if len(blanks) > self.most_blanks:
            return blanks
        unknown = np.flatnonzero(self.unknown(features[None])[0])
        return [self.stand_ins[place].column for place in unknown]

    # Reading it from a file

    def check(self, schema: Schema) -> None:
        """Refuse a guard from a file if its arrays do not fit each other, or the schema."""
        self.features.check(schema)
        width = len(self.features.names(schema))
        joint = self.joint.size
        shapes = (self.limits.shape, self.joint.shape, self.scaling.shape, self.axes.shape[1:])
        require(shapes == ((4, width), (joint,), (6, joint), (joint,)), "the guard must fit")
        require(((self.joint >= 0) & (self.joint < width)).all(), "the guard must read columns")
        require(0 <= self.most_blanks <= width, "the guard must allow a number of blanks")
        self._check_stand_ins(schema, width)
        for words in self.known_words:
            words.check()
            require(words.column in schema.text_columns, "only text has words")

    def _check_stand_ins(self, schema: Schema, width: int) -> None:
        """Refuse stand-ins that are too many, or that are not values of their column."""
        require(not (schema.signal and (self.closed or self.decisive)), "a signal has no stand-ins")
        text_columns = set(schema.text_columns)
        require(text_columns.issuperset(self.closed), "only text has unknown categories")
        require(self.decisive.keys() <= set(map(str, range(width))), "the guard must read columns")
        for column, values in self.stand_ins:
            if column in text_columns:
                codes = range(len(schema.categories[schema.names[column]]))
                are_real = np.isin(values, codes).all()
            else:
                are_real = self.limits[kernels.CATEGORIES, column] < 0
            are_few = values.ndim == 1 and len(values) <= _MOST_STAND_INS
            require(are_few and are_real, "the guard must try real values")
