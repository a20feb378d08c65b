"""The size of a training set, by which its ensembles and their settings are chosen."""

from dataclasses import dataclass

import numpy as np

from demur.core.data.kinds.category import FLAGGED_CATEGORIES
from demur.core.datasets.training_set import TrainingSet
from demur.core.representations.design import flag_count
from demur.core.tasks import Regression

FEW_ROWS = 1000  # up to here members are cheap, and their losses noisy
MANY_ROWS = 5000  # beyond, time matters more than a wide search

_WIDE = 1024  # features; beyond, a network on all of them is mostly weights for noise
_FEATURES_FOR_UNFLAGGED = 3  # the allowance for a column with more categories than flags
_LEAST_SKEWNESS = 0.75  # a target with less has no long tail for a log link to tame
_REGRESSION_EFFORT = 3  # a value has to be fitted everywhere, and a class only along its border


@dataclass(frozen=True)
class Shape:
    """What the recipes need to know of a training set."""

    rows: int
    features: int  # roughly how many the design matrix has
    outputs: int  # the number of classes, or 1 for regression
    skewed: bool = False  # the target is 0 or more, with a long tail

    @classmethod
    def of(cls, data: TrainingSet) -> "Shape":
        """Measure a training set."""
        return cls(len(data), _count_features(data), data.target.outputs, _is_skewed(data))

    @property
    def is_long(self) -> bool:
        """Whether there are so many rows that training must save time."""
        return self.rows > MANY_ROWS

    @property
    def is_wide(self) -> bool:
        """Whether there are too many features for a network to read them all."""
        return self.features > _WIDE

    @property
    def effort(self) -> int:
        """The factor on a network's steps and on the number of boosted trees."""
        if self.outputs == 1 and not self.is_long:
            return _REGRESSION_EFFORT
        return 1


def _count_features(data: TrainingSet) -> int:
    """Estimate the design matrix's width: the categories' flags, and one for each other column."""
    schema = data.schema
    flags = sum(flag_count(data, column) for column in schema.text_columns)
    unflagged = sum(len(names) > FLAGGED_CATEGORIES for names in schema.categories.values())
    other_columns = len(schema.names) - len(schema.text_columns)
    return flags + _FEATURES_FOR_UNFLAGGED * unflagged + other_columns


def _is_skewed(data: TrainingSet) -> bool:
    """Return whether the target is a number that is never negative, and has a long upper tail."""
    if not isinstance(data.target, Regression) or data.y.min() < 0:
        return False
    standardised = data.target.matrix(data.y)
    return bool(np.mean(standardised**3) > _LEAST_SKEWNESS)
