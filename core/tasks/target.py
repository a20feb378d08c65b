"""What a model predicts. `Classification` and `Regression` are the two kinds of target."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.cells import Vocabulary, as_text, is_missing
from demur.core.data.table import unmasked
from demur.core.errors import InputError, MismatchError
from demur.core.records import Record, require
from demur.core.tasks.decision import Decision
from demur.core.tasks.figures import Figures

Label = str | bool | int | float
TaskName = Literal["classification", "regression"]
MAX_CLASSES = 1000
_LISTED_CLASSES = 20  # more would drown the message that lists them

TASKS: dict[str, type["Target"]] = {}


class GroupOutcomes(NamedTuple):
    """Each group's outcome, and whether the rows of a group nearly always share it."""

    y: Array
    shared: bool


@dataclass(frozen=True, eq=False)
class Target(Record, ABC):
    """What a model predicts, with everything that depends on its task.

    An *outcome* is a row's true answer as a number: the position of its class, or its value.
    An ensemble gives a row `outputs` numbers, its *means*: the probabilities, or the value.
    Members are trained on (value - `mean`) / `spread`, which for classes changes nothing.
    """

    name: str | None
    classes: tuple[Label, ...]  # empty for regression
    mean: float = 0.0
    spread: float = 1.0
    # What no value or interval may pass, where the training values show such an end.
    least: float | None = None
    most: float | None = None

    task: ClassVar[TaskName]
    error_name: ClassVar[str]  # what the error is called in a sentence
    error_format: ClassVar[str]  # how `format` is to write an error
    link: ClassVar[Literal["softmax", "identity"]]  # turns a member's scores into its answer
    answer_fields: ClassVar[tuple[str, ...]]  # the attributes of a `Decision` that it has alone

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        TASKS[cls.task] = cls

    @classmethod
    def of(cls, name: str | None, classes: tuple[Label, ...], **scale: Any) -> "Target":
        """Return a classification with these classes, or a regression if there are none."""
        return TASKS["classification" if classes else "regression"](name, classes, **scale)

    @classmethod
    def from_fields(cls, **fields: Any) -> "Target":
        """Make the kind of target that the stored classes show."""
        return cls.of(**fields)

    def check(self) -> None:
        """Refuse a target from a file that training could not have made."""
        require(len(self.classes) != 1 and len(self.classes) <= MAX_CLASSES, "bad class count")
        require(len({type(label) for label in self.classes}) <= 1, "labels must share one type")
        require(len(set(self.keys)) == len(self.keys), "labels must differ")
        require(1e-150 < self.spread < 1e150, "the target's spread must be positive")
        require(self.range[0] < self.range[1], "the target's range must not be empty")

    @property
    def column(self) -> str:
        """The name of the column in which a file is expected to have the labels."""
        return self.name or "label"

    @property
    def outputs(self) -> int:
        """The number of means in an answer: one for each class, or one value."""
        return len(self.classes) or 1

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and the highest value that may be predicted. Either can be infinite."""
        return (
            -np.inf if self.least is None else float(self.least),
            np.inf if self.most is None else float(self.most),
        )

    @cached_property
    def labels(self) -> Array:
        """The classes as an array, in their own type."""
        has_text = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, object if has_text else None)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The classes as the keys of a JSON object."""
        return tuple(
            str(label).lower() if isinstance(label, bool) else str(label) for label in self.classes
        )

    @property
    def listed(self) -> str:
        """What is predicted, for a message: the first few classes, or "a number"."""
        text = ", ".join(self.keys[:_LISTED_CLASSES]) or "a number"
        return f"{text}, ..." if len(self.keys) > _LISTED_CLASSES else text

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys)

    def find(self, label: object) -> int | None:
        """Return the position of a class, however it is spelt, or None if there is no such."""
        return self._vocabulary.find(as_text(label))

    def locate(self, other: "Target") -> Ints:
        """Return, for each of our outputs, its position among those of a joining ensemble."""
        positions = [other.find(label) for label in self.classes]
        matched = set(positions) - {None}
        if not len(matched) == len(self.classes) == len(other.classes):
            raise MismatchError(
                f"The classes differ: the ensemble predicts {other.listed}, "
                f"and the model predicts {self.listed}."
            )
        return np.array(positions or [0], np.int64)

    @classmethod
    @abstractmethod
    def infer(cls, y: Any, rows: int) -> tuple["Target", Array]:
        """Return the target that some training labels show, and those labels as outcomes."""

    @abstractmethod
    def encode(self, y: Any, rows: int) -> Array:
        """Turn a user's labels, one for each of so many rows, into outcomes."""

    @abstractmethod
    def decode(self, y: Array) -> Array:
        """Turn outcomes back into labels or values."""

    @abstractmethod
    def matrix(self, y: Array) -> Floats:
        """Return what members are trained towards, as float32 [rows, outputs]."""

    @abstractmethod
    def outcomes_of(self, decision: Decision) -> Array:
        """Return the outcome that a decision predicts for each row."""

    @abstractmethod
    def add_answers(
        self, decision: Decision, answer: Floats, intervals: Floats, stretch: Floats | None
    ) -> None:
        """Give a new decision its `answer_fields`.

        `answer` has each row's means, variance and CONF. `intervals` has the `Profile.interval`
        of each ensemble, and `stretch` any factor on each row's interval.
        """

    @abstractmethod
    def loss(self, predicted: Array, y: Array) -> Array:
        """Return each row's loss, given the outcomes that were predicted and the true ones."""

    @abstractmethod
    def loss_of_means(self, means: Floats, y: Array, weights: Floats | None = None) -> Array:
        """Return each row's loss if it is answered by `means` [rows, outputs].

        The label is the class whose probability times its weight is highest.
        """

    @abstractmethod
    def error_of(self, loss: Any) -> Any:
        """Turn a loss, or an array of losses, into the unit in which errors are reported."""

    @abstractmethod
    def misses(self, losses: Array, usual: Array) -> Flags:
        """Say which losses count as a wrong answer, where `usual` are those of accepted rows."""

    @abstractmethod
    def stakes(self, decision: Decision, rows: Ints, costs: Floats) -> Floats:
        """Return what a wrong answer is expected to cost on each of these rows.

        On an unfamiliar row the model's own figures mean nothing, so it is taken to know nothing.
        """

    @abstractmethod
    def compare(self, before: Decision, rows: Ints, after: Decision) -> tuple[Flags, Floats]:
        """Compare these rows of one decision with all the rows of another.

        Return which answers differ enough to matter, and a number that says which way each of the
        later answers leans.
        """

    @abstractmethod
    def level(self, observed: Floats, expected: Floats, rows: Floats, prior_rows: float) -> Floats:
        """Return the offset [sets, outputs] that moves answers towards some sets' outcomes.

        `observed` has the sum of each set's outcomes, as `as_means` gives them, and `expected` the
        sum of its answers. A set has so many `rows`, and counts as if it had `prior_rows` more on
        which the answers were right.
        """

    @abstractmethod
    def as_means(self, y: Array) -> Floats:
        """Return the answer [rows, outputs] that would be exactly right for each outcome."""

    @abstractmethod
    def shifted(self, means: Floats, offsets: Floats) -> Floats:
        """Return answers [..., outputs] after adding offsets that `level` gave."""

    @abstractmethod
    def group_outcomes(self, y: Array, groups: Ints) -> GroupOutcomes:
        """Return one outcome for each group, from those of its rows."""

    @abstractmethod
    def add_error(self, figures: Figures, name: str, losses: Array, among: Flags | None) -> None:
        """Add the error that these losses make to `figures`, over all rows or those in `among`."""

    @abstractmethod
    def add_figures(
        self, figures: Figures, decision: Decision, y: Array, costs: Mapping[str, float]
    ) -> None:
        """Add the figures of a `Quality` that only this task has, and its baseline."""


def label_column(y: Any, rows: int) -> Array:
    """Return a user's labels as a flat array, after checking that each row has one."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    has_mixed_types = isinstance(y, list | tuple) and len({type(label) for label in y}) > 1
    labels = np.array(y, object) if has_mixed_types else np.asarray(unmasked(y))
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"There are {rows} rows, but the labels have the shape {labels.shape}.")
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported: the labels must be real.")
    labels = labels.reshape(rows)
    if labels.dtype.kind == "m":
        labels = labels / np.timedelta64(1, "s")
    for row, label in enumerate(labels.tolist(), 1):
        # "NA" may be a class, so the only text that is a missing label is the empty one.
        missing = label == "" if isinstance(label, str) else is_missing(label)
        if missing:
            raise InputError(f"Row {row} has no label (it is empty or NaN). Fill it or drop it.")
    return labels


def name_of(values: Any) -> str | None:
    """Return the name of a pandas or polars series, or None for values that have no name."""
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None
