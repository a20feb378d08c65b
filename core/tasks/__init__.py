"""The two tasks, classification and regression, each with its loss, link, outputs and figures."""

from demur.core.tasks.classification import Classification
from demur.core.tasks.regression import Regression
from demur.core.tasks.target import Target

__all__ = ["Classification", "Regression", "Target"]
