"""What a model predicts: classes that keep their value and type, or a number."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data import cells as cell
from demur.core.data.table import factorise, unmasked
from demur.core.errors import InputError, LimitError, MismatchError
from demur.core.records import SINCE_2, Record, require

Label = str | bool | int | float
MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Target(Record):
    name: str | None
    classes: tuple[Label, ...]  # empty for regression
    mean: float = 0.0
    spread: float = 1.0
    # What no value or interval may pass, where the training values show such an end.
    least: float | None = field(default=None, metadata=SINCE_2)
    most: float | None = field(default=None, metadata=SINCE_2)

    def check(self) -> None:
        require(len(self.classes) != 1 and len(self.classes) <= MAX_CLASSES, "bad class count")
        require(len({type(label) for label in self.classes}) <= 1, "labels must share one type")
        require(len(set(self.keys)) == len(self.keys), "labels must differ")
        require(1e-150 < self.spread < 1e150, "the target's spread must be positive")
        require(self.range[0] < self.range[1], "the target's range must not be empty")

    @property
    def range(self) -> tuple[float, float]:
        return (
            -np.inf if self.least is None else float(self.least),
            np.inf if self.most is None else float(self.most),
        )

    def clip(self, values: Floats) -> Floats:
        return values.clip(*self.range)

    @property
    def regression(self) -> bool:
        return not self.classes

    @property
    def column(self) -> str:
        """Where a file is expected to have the labels."""
        return self.name or "label"

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    @cached_property
    def labels(self) -> Array:
        texts = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, object if texts else None)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The labels as JSON keys."""
        return tuple(str(c).lower() if isinstance(c, bool) else str(c) for c in self.classes)

    @cached_property
    def _vocabulary(self) -> cell.Vocabulary:
        return cell.Vocabulary(self.keys)

    def find(self, label: object) -> int | None:
        return self._vocabulary.find(cell.as_text(label))

    def encode(self, y: Any, rows: int) -> Array:
        """Class positions, or values."""
        values = _label_column(y, rows)
        if self.regression:
            return _numbers(values)
        distinct, places = factorise(values.tolist(), self.column)
        found = [self.find(label) for label in distinct]
        if None in found:
            bad = found.index(None)
            raise InputError(
                f"Row {np.argmax(places == bad) + 1} has the label {cell.quoted(distinct[bad])}, "
                f"but the model's classes are {self.listed}."
            )
        return np.array(found, np.int64)[places]

    @property
    def listed(self) -> str:
        return ", ".join(self.keys[:20]) + ", ..." * (len(self.keys) > 20) or "a number"

    def locate(self, other: "Target") -> Ints:
        """For each of our outputs, its position among a newcomer's."""
        found = [other.find(label) for label in self.classes]
        if len(self.classes) != len(other.classes) or None in found or len(set(found)) < len(found):
            raise MismatchError(
                f"The classes differ: the ensemble predicts {other.listed}, "
                f"and the model predicts {self.listed}."
            )
        return np.array(found or [0], np.int64)

    def matrix(self, y: Array) -> Floats:
        """What networks are trained towards: one-hot classes, or standardised values."""
        if self.regression:
            return ((y - self.mean) / self.spread).astype(np.float32)[:, None]
        return np.asarray(y[:, None] == np.arange(len(self.classes)), np.float32)


def _label_column(y: Any, rows: int) -> Array:
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    mixed = isinstance(y, list | tuple) and len({type(label) for label in y}) > 1
    values = np.array(y, object) if mixed else np.asarray(unmasked(y))
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(f"There are {rows} rows, but the labels have the shape {values.shape}.")
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported: the labels must be real.")
    values = values.reshape(rows)
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    for row, label in enumerate(values.tolist(), 1):
        # "NA" may be a class; only a true gap or an empty cell is a missing label.
        if label == "" if isinstance(label, str) else cell.is_missing(label):
            raise InputError(f"Row {row} has no label (it is empty or NaN). Fill it or drop it.")
    return values


def _numbers(values: Array) -> Floats:
    numbers = np.array([cell.as_number(value) for value in values.tolist()], np.float64)
    bad = np.flatnonzero(~(np.abs(numbers) < 1e100))
    if len(bad):
        raise InputError(
            f"Row {bad[0] + 1} has the target {cell.quoted(values[bad[0]])}: "
            "it must be a number, with no NaN or infinity."
        )
    return numbers


def name_of(y: Any) -> str | None:
    """A series' name."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def infer_target(y: Any, rows: int, regression: bool) -> tuple[Target, Array]:
    name, values = name_of(y), _label_column(y, rows)
    if regression:
        numbers = _numbers(values)
        spread = float(numbers.std())
        spread = spread if spread > 1e-100 else 1.0
        return Target(name, (), float(numbers.mean()), spread, *_ends(numbers)), numbers
    distinct, _ = factorise(values.tolist(), name or "label")
    target = Target(
        name, _classes([d.item() if isinstance(d, np.generic) else d for d in distinct])
    )
    return target, target.encode(values, rows)


def _ends(values: Floats) -> tuple[float | None, float | None]:
    """An extreme at which values pile up is an end, as with ratings. Positive values stay so."""
    least, most = float(values.min()), float(values.max())
    if least == most:
        return None, None
    piled = [np.count_nonzero(values == end) >= max(5, len(values) / 200) for end in (least, most)]
    below = float(f"{least / 2:.1g}") if least >= 0 else None
    return least if piled[0] else below, most if piled[1] else None


def _classes(labels: list[Any]) -> tuple[Label, ...]:
    kinds = {type(label) for label in labels}
    if kinds == {int, float}:
        labels, kinds = [float(label) for label in labels], {float}
    if len(kinds) > 1 or not kinds <= {str, bool, int, float}:
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise InputError(
            f"Unknown label type: found {found}. Labels must be all text, numbers or booleans."
        )
    classes = tuple(sorted(set(labels)))
    if kinds == {float}:
        _numbers(np.array(classes))
        if len(classes) > 8 and not all(label.is_integer() for label in classes):
            raise InputError("Unknown label type: continuous. To predict a number, use regression.")
    if len(classes) < 2:
        raise InputError(
            f"Every row has the label {cell.quoted(classes[0])}: with one class there is nothing "
            "to learn. Add rows of another class."
        )
    if len(classes) > MAX_CLASSES:
        raise LimitError(f"There are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    return classes
