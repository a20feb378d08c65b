"""Tell which boosting library a model comes from, and hand it to that library's reader."""

from collections.abc import Callable
from typing import Any

from demur.core.conversion.boosters.from_catboost import read_catboost
from demur.core.conversion.boosters.from_lightgbm import read_lightgbm
from demur.core.conversion.boosters.from_xgboost import read_xgboost
from demur.core.conversion.boosters.trees import Booster

_READERS: dict[str, Callable[[Any, Any], Booster]] = {
    "xgboost": read_xgboost,
    "lightgbm": read_lightgbm,
    "catboost": read_catboost,
}


def library_of(model: Any) -> str | None:
    """Return "xgboost", "lightgbm" or "catboost" for a model of that library, and otherwise None.

    It goes by the package of the model's class and of its bases, so no library is imported. A class
    that wraps such a model names the library in its attribute `library`.
    """
    for model_class in type(model).__mro__:
        package = model_class.__module__.partition(".")[0]
        library = getattr(model_class, "library", package)
        if library in _READERS:
            return library
    return None


def read_booster(model: Any, X: Any = None) -> Booster:
    """Return the trees of a fitted estimator from one of the boosting libraries.

    `X` is rows as the estimator takes them. A data frame shows which columns are categorical.
    """
    return _READERS[str(library_of(model))](model, X)
