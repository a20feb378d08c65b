"""Look through every step of an estimator, and refuse those that no model file may hold."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator

from demur.core.errors import OptionError

# The attributes in which scikit-learn's estimators keep training rows, with what to use instead.
_ROW_ATTRIBUTES = {
    "_fit_X": "SimpleImputer, or a forest",  # KNNImputer, and the nearest neighbours
    "support_vectors_": "LinearSVC, LinearSVR or a forest",
    "X_train_": "a forest or a network",  # Gaussian processes
    "X_fit_": "PCA or Ridge",  # KernelPCA and KernelRidge
    "component_indices_": "RBFSampler",  # Nystroem
}


def nested_steps(part: Any) -> Iterator[Any]:
    """Yield every object of scikit-learn's kind within an estimator, at any depth."""
    if isinstance(part, list | tuple):
        for item in part:
            yield from nested_steps(item)
    elif isinstance(part, BaseEstimator) or type(part).__module__.startswith("sklearn."):
        yield part
        for attribute in getattr(part, "__dict__", {}).values():
            yield from nested_steps(attribute)


def step_names(estimator: Any) -> list[str]:
    """Return the names of the distinct classes of estimator within an estimator."""
    steps = (step for step in nested_steps(estimator) if isinstance(step, BaseEstimator))
    return list(dict.fromkeys(type(step).__name__ for step in steps))


def check_holds_no_rows(estimator: Any) -> None:
    """Refuse an estimator that answers from its training rows, since its graph would hold them."""
    for step in nested_steps(estimator):
        for attribute, instead in _ROW_ATTRIBUTES.items():
            if attribute in getattr(step, "__dict__", {}):
                raise OptionError(
                    f"A {type(step).__name__} keeps training rows, and a model file holds none. "
                    f"Fit the estimator again with {instead} in its place, or serve it elsewhere "
                    "and add it as a remote ensemble."
                )
