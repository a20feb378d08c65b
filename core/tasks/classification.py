"""The task of predicting one of several classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, final

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.cells import quoted
from demur.core.data.table import factorise
from demur.core.errors import InputError, LimitError
from demur.core.tasks.decision import Decision
from demur.core.tasks.figures import ClassQuality, Figures
from demur.core.tasks.regression import finite_numbers
from demur.core.tasks.target import (
    MAX_CLASSES,
    GroupOutcomes,
    Label,
    Target,
    TaskName,
    label_column,
    name_of,
)

_MOST_FRACTIONAL_CLASSES = 8  # more distinct fractions are amounts that were passed by mistake
_LEAST_AGREEMENT_IN_GROUPS = 0.97  # leaves room for a few mislabelled rows


@final
@dataclass(frozen=True, eq=False)
class Classification(Target):
    """Classes, which keep their value and type. The error is the share of wrong labels."""

    task: ClassVar[TaskName] = "classification"
    error_name: ClassVar[str] = "error"
    error_format: ClassVar[str] = ".1%"
    link: ClassVar[Literal["softmax", "identity"]] = "softmax"
    answer_fields: ClassVar[tuple[str, ...]] = ("label", "probabilities")

    @classmethod
    def infer(cls, y: Any, rows: int) -> tuple[Target, Array]:
        """Return a target whose classes are the distinct labels, and each row's position."""
        name, labels = name_of(y), label_column(y, rows)
        distinct, _ = factorise(labels.tolist(), name or "label")
        plain = [label.item() if isinstance(label, np.generic) else label for label in distinct]
        target = cls(name, _sorted_classes(plain))
        return target, target.encode(labels, rows)

    def encode(self, y: Any, rows: int) -> Array:
        """Return the position of each row's class, or name the first label that is no class."""
        distinct, places = factorise(label_column(y, rows).tolist(), self.column)
        positions = [self.find(label) for label in distinct]
        if None in positions:
            unknown = positions.index(None)
            raise InputError(
                f"Row {np.argmax(places == unknown) + 1} has the label "
                f"{quoted(distinct[unknown])}, but the model's classes are {self.listed}."
            )
        return np.array(positions, np.int64)[places]

    def decode(self, y: Array) -> Array:
        """Return the classes at these positions."""
        return np.asarray(self.labels[y.astype(np.int64)])

    def matrix(self, y: Array) -> Floats:
        """Return the classes one-hot encoded, as [rows, classes]."""
        return np.asarray(y[:, None] == np.arange(len(self.classes)), np.float32)

    def outcomes_of(self, decision: Decision) -> Array:
        """Return the positions of the predicted classes."""
        return decision.label_index

    def add_answers(
        self, decision: Decision, answer: Floats, intervals: Floats, stretch: Floats | None
    ) -> None:
        """Set each row's label and probabilities."""
        decision.label = self.labels.take(decision.label_index)
        decision.probabilities = decision.means

    def loss(self, predicted: Array, y: Array) -> Array:
        """Say which rows got a wrong class."""
        return np.asarray(predicted != y)

    def loss_of_means(self, means: Floats, y: Array, weights: Floats | None = None) -> Array:
        """Say on which rows the class with the highest weighted probability is wrong."""
        weighted = means if weights is None else means * weights
        return self.loss(weighted.argmax(axis=1), y)

    def error_of(self, loss: Any) -> Any:
        """Return the loss unchanged, since its mean is the share of wrong labels."""
        return loss

    def misses(self, losses: Array, usual: Array) -> Flags:
        """Count every wrong label as a miss."""
        return np.asarray(losses > 0)

    def stakes(self, decision: Decision, rows: Ints, costs: Floats) -> Floats:
        """Return the sum of the other classes' probabilities, each times its cost."""
        unfamiliar = decision.reason[rows] == "unfamiliar"
        chances = np.where(unfamiliar[:, None], 1 / len(costs), decision.probabilities[rows])
        is_other_class = np.arange(len(costs)) != decision.label_index[rows, None]
        return np.asarray(np.nan_to_num(chances * is_other_class) @ costs)

    def compare(self, before: Decision, rows: Ints, after: Decision) -> tuple[Flags, Floats]:
        """Say where another label is accepted, and return the earlier label's new probability."""
        earlier_labels = before.label_index[rows]
        changed = ~after.rejected & (after.label_index != earlier_labels)
        return changed, after.probabilities[np.arange(len(rows)), earlier_labels]

    def level(self, observed: Floats, expected: Floats, rows: Floats, prior_rows: float) -> Floats:
        """Return the logarithm of how much commoner each class was in a set than expected."""
        prior = prior_rows / self.outputs
        return np.asarray(np.log(observed.clip(0) + prior) - np.log(expected.clip(0) + prior))

    def as_means(self, y: Array) -> Floats:
        """Return the classes one-hot encoded."""
        return self.matrix(y).astype(np.float64)

    def shifted(self, means: Floats, offsets: Floats) -> Floats:
        """Add the offsets to the logarithms of the probabilities, and make those sum to 1 again."""
        scaled = means * np.exp(offsets - offsets.max(axis=-1, keepdims=True)) + 1e-300
        return np.asarray(scaled / scaled.sum(axis=-1, keepdims=True))

    def group_outcomes(self, y: Array, groups: Ints) -> GroupOutcomes:
        """Give each group the commonest class among its rows."""
        counts = np.zeros((groups.max(initial=-1) + 1, self.outputs), np.int64)
        np.add.at(counts, (groups, y.astype(np.int64)), 1)
        commonest = counts.argmax(axis=1)
        agreement = np.mean(commonest[groups] == y)
        return GroupOutcomes(commonest, bool(agreement > _LEAST_AGREEMENT_IN_GROUPS))

    def add_error(self, figures: Figures, name: str, losses: Array, among: Flags | None) -> None:
        """Add the share of wrong labels."""
        figures.add_mean(name, losses, among)

    def add_figures(
        self, figures: Figures, decision: Decision, y: Array, costs: Mapping[str, float]
    ) -> None:
        """Add each class's figures, the mean AUC, the majority's error, and any costs."""
        y = y.astype(np.int64)
        classes = {
            key: _class_quality(figures.blank(), decision, y, position)
            for position, key in enumerate(self.keys)
        }
        areas = [quality.auc for quality in classes.values() if quality.auc is not None]
        figures.values["classes"] = classes
        figures.values["auc"] = float(np.mean(areas)) if areas else None
        figures.values["baseline"] = 1 - int(np.bincount(y).max()) / len(y)
        if not costs:
            return
        cost_if_missed = np.array([costs.get(key, 1.0) for key in self.keys])[y]
        incurred = cost_if_missed * (decision.label_index != y)
        figures.add_mean("cost", incurred)
        figures.add_mean("accepted_cost", incurred, among=~decision.rejected)
        # The cheapest constant answer is the class whose rows would cost most to miss.
        spared = np.bincount(y, cost_if_missed).max()
        figures.values["baseline_cost"] = float(cost_if_missed.sum() - spared) / len(y)


def _class_quality(figures: Figures, decision: Decision, y: Ints, position: int) -> ClassQuality:
    """Measure how a decision does on the class at `position`."""
    in_class = y == position
    labelled_so = decision.label_index == position
    accepted = ~decision.rejected
    accepted_as_class = accepted & labelled_so
    accepted_as_other = accepted & ~labelled_so
    figures.add_mean("miss_rate", accepted_as_other, among=in_class)
    figures.add_mean("reject_rate", decision.rejected, among=in_class)
    figures.add_mean("precision", in_class, among=accepted_as_class)
    figures.add_mean("recall", labelled_so, among=accepted & in_class)
    return ClassQuality(
        rows=int(in_class.sum()),
        predicted=int(accepted_as_class.sum()),
        missed=int(accepted_as_other[in_class].sum()),
        reject_rate=figures.values["reject_rate"],
        false_alarms=int(accepted_as_class[~in_class].sum()),
        precision=figures.values["precision"],
        recall=figures.values["recall"],
        auc=_auc(decision.means[:, position], in_class),
        ranges=figures.ranges,
    )


def _auc(scores: Floats, in_class: Flags) -> float | None:
    """Return the chance that a row of the class scores above another row. A tie counts half."""
    scored = ~np.isnan(scores)
    class_scores = scores[scored & in_class]
    other_scores = np.sort(scores[scored & ~in_class])
    if not len(class_scores) or not len(other_scores):
        return None
    below = other_scores.searchsorted(class_scores, "left")
    below_or_tied = other_scores.searchsorted(class_scores, "right")
    return float((below + below_or_tied).mean() / (2 * len(other_scores)))


def _sorted_classes(labels: list[Any]) -> tuple[Label, ...]:
    """Return the distinct labels in order, after checking that they can be classes."""
    types = {type(label) for label in labels}
    if types == {int, float}:
        labels, types = [float(label) for label in labels], {float}
    if len(types) > 1 or not types <= {str, bool, int, float}:
        type_names = " and ".join(sorted(label_type.__name__ for label_type in types))
        raise InputError(
            f"Unknown label type: found {type_names}. Labels must be all text, numbers or booleans."
        )
    classes = tuple(sorted(set(labels)))
    if types == {float}:
        has_fractions = (finite_numbers(np.array(classes)) % 1).any()
        if has_fractions and len(classes) > _MOST_FRACTIONAL_CLASSES:
            raise InputError("Unknown label type: continuous. To predict a number, use regression.")
    if len(classes) < 2:
        raise InputError(
            f"Every row has the label {quoted(classes[0])}: with one class there is nothing "
            "to learn. Add rows of another class."
        )
    if len(classes) > MAX_CLASSES:
        raise LimitError(f"There are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    return classes
