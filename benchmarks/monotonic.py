"""Monotonic effects: is there any violation, and what do they cost beside LightGBM and CatBoost?

Give the folder of data sets, and then any tables to run alone. Each table is cut into three folds.
The peers have their default settings and the same constraints.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import KFold

from benchmarks.protocol import data_folder, print_row, text_columns
from demur import DependenceWarning, ICMClassifier, ICMRegressor

GRID_POINTS = 200  # half at a column's quantiles, and half evenly from far below to far above them
GRID_ROWS = 100  # of each fold's test rows


class Table(NamedTuple):
    files: tuple[str, ...]
    effects: dict[str, object]


TABLES = {
    "hmda": Table(
        ("real/hmda_train.csv", "real/hmda_test.csv"),
        {"pirat": "yes", "lvrat": "yes", "chist": "yes", "mhist": "yes"},
    ),
    "credit": Table(
        ("tabular/credit.csv",),
        {"Income": "good", "Assets": "good", "Seniority": "good", "Debt": "bad", "Amount": "bad"},
    ),
    "pima": Table(("tabular/pima.csv",), {"glucose": "pos", "mass": "pos", "pedigree": "pos"}),
    "saratogahouses": Table(
        ("real/saratogahouses_train.csv", "real/saratogahouses_test.csv"),
        {"livingArea": "up", "landValue": "up", "lotSize": "up", "bathrooms": "up"},
    ),
}


def is_regression(effects):
    return set(effects.values()) <= {"up", "down"}


def signs_of(effects, y):
    """Return 1 or -1 for each column, as the value or the second class is to rise or fall."""
    rising = "up" if is_regression(effects) else np.unique(y)[1]
    return {column: 1 if effect == rising else -1 for column, effect in effects.items()}


def answers(estimator, X):
    """Return the predicted values, or the probabilities of the second class."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X)[:, 1]
    return estimator.predict(X)


def violations(estimator, X, signs):
    """Return the share of rows whose answer ever steps the wrong way along a column's grid."""
    rows = X[:GRID_ROWS]
    violated = np.zeros(len(rows), bool)
    for column, sign in signs.items():
        values = X[column].dropna()
        width = values.max() - values.min()
        quantiles = np.quantile(values, np.linspace(0, 1, GRID_POINTS // 2))
        beyond = np.linspace(values.min() - width, values.max() + 2 * width, GRID_POINTS // 2)
        grid = np.sort(np.concatenate([quantiles, beyond]))
        varied = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(rows))})
        curves = answers(estimator, varied).reshape(len(rows), len(grid))
        violated |= (sign * np.diff(curves) < 0).any(axis=1)
    return violated.mean()


def fit_all(X, y, effects):
    """Return the free model, the monotonic one, LightGBM and CatBoost."""
    signs = signs_of(effects, y)
    constraints = [signs.get(column, 0) for column in X]
    if is_regression(effects):
        ours, lightgbm, catboost = ICMRegressor, LGBMRegressor, CatBoostRegressor
    else:
        ours, lightgbm, catboost = ICMClassifier, LGBMClassifier, CatBoostClassifier
    estimators = [
        ours(random_state=0, n_jobs=1),
        ours(random_state=0, n_jobs=1, monotonic=effects),
        lightgbm(monotone_constraints=constraints, n_jobs=1, verbose=-1),
        catboost(
            monotone_constraints=constraints,
            cat_features=list(X.select_dtypes("category")),
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        ),
    ]
    return [estimator.fit(X, y) for estimator in estimators]


def run(name, table, folder):
    rows = pd.concat([pd.read_csv(folder / file) for file in table.files], ignore_index=True)
    X, y = rows.iloc[:, :-1], rows.iloc[:, -1].to_numpy()
    X = X.assign(**{column: X[column].fillna("").astype("category") for column in text_columns(X)})
    outcomes = y if is_regression(table.effects) else y == np.unique(y)[1]
    signs = signs_of(table.effects, y)
    losses, violated = [], []
    for train, test in KFold(3, shuffle=True, random_state=0).split(X):
        fitted = fit_all(X.iloc[train], y[train], table.effects)
        X_test = X.iloc[test]
        losses.append([np.mean((answers(each, X_test) - outcomes[test]) ** 2) for each in fitted])
        violated.append([violations(each, X_test, signs) for each in fitted[:2]])
    free, monotonic, lightgbm, catboost = np.mean(losses, axis=0)
    shares = [f"{share:.0%}" if share else "none" for share in np.mean(violated, axis=0)]
    ratios = [monotonic / other for other in (free, lightgbm, catboost)]
    print_row(name, *shares, f"{monotonic:.4g}", *ratios)


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    print_row(
        "table",
        "violations, free",
        "violations, monotonic",
        "Brier score or MSE",
        "over the free model's",
        "over LightGBM's",
        "over CatBoost's",
    )
    for name in sys.argv[2:] or TABLES:
        run(name, TABLES[name], data_folder())


if __name__ == "__main__":
    main()
