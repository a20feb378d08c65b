"""A prediction service that knows when not to answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.app.client import Client
    from demur.core.conversion.converting import from_sklearn
    from demur.core.errors import DemurError, DependenceWarning
    from demur.core.estimators.ensemble import EnsembleClassifier, EnsembleRegressor
    from demur.core.estimators.exploratory import ExploratoryProjectionPursuit
    from demur.core.estimators.machine import ICMClassifier, ICMRegressor
    from demur.core.estimators.pursuit import ProjectionPursuitRegressor
    from demur.core.formats.model_file import load
    from demur.core.model import Model

# Imported on first use, so that `demur --help` and serving do not wait for scikit-learn.
_HOMES = {
    "Client": "app.client",
    "DemurError": "core.errors",
    "DependenceWarning": "core.errors",
    "EnsembleClassifier": "core.estimators.ensemble",
    "EnsembleRegressor": "core.estimators.ensemble",
    "ExploratoryProjectionPursuit": "core.estimators.exploratory",
    "ICMClassifier": "core.estimators.machine",
    "ICMRegressor": "core.estimators.machine",
    "Model": "core.model",
    "ProjectionPursuitRegressor": "core.estimators.pursuit",
    "from_sklearn": "core.conversion.converting",
    "load": "core.formats.model_file",
}
__all__ = [
    "Client",
    "DemurError",
    "DependenceWarning",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "ExploratoryProjectionPursuit",
    "ICMClassifier",
    "ICMRegressor",
    "Model",
    "ProjectionPursuitRegressor",
    "from_sklearn",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'demur' has no attribute {name!r}")
    return getattr(import_module(f"demur.{_HOMES[name]}"), name)
