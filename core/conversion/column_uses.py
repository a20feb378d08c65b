"""Follow each of an estimator's columns to the steps that read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion

from demur.core.conversion.boosters.to_onnx import Boosted
from demur.core.conversion.imputers import output_columns
from demur.core.conversion.members import Chain, steps_of
from demur.core.conversion.operators import Pick
from demur.core.conversion.vectorisers import is_vectoriser
from demur.core.data.cells import is_missing

_COMBINATIONS = (VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor)


@dataclass
class ColumnUse:
    """What an estimator does with one column."""

    readers: list[Any] = field(default_factory=list)  # the first steps to get it; none if dropped
    categories: list[Any] = field(default_factory=list)  # the values that any step knows by name
    knows_none: bool = False  # whether an encoder has a category for None, which NaN is not

    @property
    def vectorisers(self) -> list[Any]:
        """The readers that take it as free text."""
        return [step for step in self.readers if is_vectoriser(step)]

    @property
    def is_lower_cased(self) -> bool:
        """Whether all its readers are vectorisers that begin by lowering its case."""
        lowering = [step for step in self.vectorisers if step.lowercase]
        return bool(lowering) and len(lowering) == len(self.readers)

    @property
    def defines_unknown(self) -> bool:
        """Whether its readers' treatment of an unknown category is defined, and can be matched."""
        boosters = [step.booster for step in self.readers if isinstance(step, Boosted)]
        return all(booster.defines_unknown for booster in boosters)

    def add_categories(self, values: Any) -> None:
        """Note some values that a step knows. A text such as "NA" is one, and NaN is none."""
        self.knows_none |= any(value is None for value in values)
        self.categories += [
            value for value in values if isinstance(value, str) or not is_missing(value)
        ]


def column_uses(chains: Sequence[Chain], width: int) -> list[ColumnUse]:
    """Return the use that an estimator's chains of steps make of each of its `width` columns."""
    uses = [ColumnUse() for _ in range(width)]
    for chain in chains:
        _follow(chain, uses)
    return uses


def _follow(chain: Chain, uses: list[ColumnUse]) -> None:
    """Note what a chain of steps does with the columns that it is given, whose `uses` these are."""
    step, *later_steps = chain
    if isinstance(step, Pick):
        _follow(later_steps, [uses[j] for j in step.columns])
    elif isinstance(step, ColumnTransformer):
        for name, transformer, _ in step.transformers_:
            chosen = [uses[j] for j in step._transformer_to_input_indices[name]]
            if transformer != "drop" and chosen:
                _follow(steps_of(transformer), chosen)
    elif parts := _parts_of(step):
        for part in parts:
            _follow(steps_of(part), uses)
    else:
        _note_reader(step, uses)
        if isinstance(step, SimpleImputer) and later_steps:  # the columns that it keeps come first
            kept = [uses[j] for j in output_columns(step)]
            flags = [ColumnUse() for _ in getattr(step.indicator_, "features_", ())]
            _follow(later_steps, kept + flags)


def _parts_of(step: Any) -> list[Any]:
    """Return the fitted estimators to which a step hands all its columns, if it only does that."""
    if isinstance(step, FeatureUnion):
        return [part for _, part in step.transformer_list if part != "drop"]
    if isinstance(step, CalibratedClassifierCV):
        return [calibrated.estimator for calibrated in step.calibrated_classifiers_]
    if isinstance(step, _COMBINATIONS) and not getattr(step, "passthrough", False):
        return list(step.estimators_)
    return []


def _note_reader(step: Any, uses: list[ColumnUse]) -> None:
    """Note that a step reads these columns, and which of their values it knows by name."""
    for use in uses:
        use.readers.append(step)
        if isinstance(getattr(step, "missing_values", None), str):
            use.add_categories([step.missing_values])
    if isinstance(step, Boosted):
        for position, categories in step.booster.categories.items():
            uses[position].add_categories(categories)
    for use, categories in zip(uses, getattr(step, "categories_", ()), strict=False):
        use.add_categories(categories.tolist())
