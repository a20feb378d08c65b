"""The default model against CatBoost's defaults, on classification and regression tables."""

import time
import warnings

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor

from benchmarks.protocol import data_folder, folds, geometric_mean, print_row, text_columns
from demur import DependenceWarning, ICMClassifier, ICMRegressor

OFFSETS = np.array([0.005, 0.005, 0.001])  # keep a near-perfect set from deciding the mean


def timed_fit(estimator, X, y):
    start = time.perf_counter()
    estimator.fit(X, y)
    return estimator, time.perf_counter() - start


def catboost(kind, X, y, X_test):
    gaps = dict.fromkeys(text_columns(X), "missing")
    estimator = kind(cat_features=list(gaps), verbose=0, allow_writing_files=False)
    return *timed_fit(estimator, X.fillna(gaps), y), X_test.fillna(gaps)


def risks(wrong, top):
    """The error of the k most probable rows, for every k."""
    return np.cumsum(wrong[np.argsort(-top, kind="stable")]) / np.arange(1, len(wrong) + 1)


def classify(X, y, X_test, y_test):
    ours, our_time = timed_fit(ICMClassifier(random_state=0), X, y)
    decision = ours.decide(X_test)
    wrong, accepted = decision.label != y_test, ~decision.rejected
    our_risks = risks(wrong, decision.probabilities.max(axis=1))
    theirs, their_time, X_test = catboost(CatBoostClassifier, X, y, X_test)
    shares = theirs.predict_proba(X_test)
    their_risks = risks(theirs.classes_[shares.argmax(axis=1)] != y_test, shares.max(axis=1))
    return [
        *(wrong.mean(), wrong[accepted].mean(), our_risks.mean()),
        *(their_risks[-1], their_risks[accepted.sum() - 1], their_risks.mean()),
        *(our_time, their_time, ours.model_.quality.error, 1 - accepted.mean()),
    ]


def regress(X, y, X_test, y_test):
    decision = ICMRegressor(random_state=0).fit(X, y).decide(X_test)
    theirs, _, X_test = catboost(CatBoostRegressor, X, y, X_test)
    errors = [
        np.sqrt(np.mean((guess - y_test) ** 2))
        for guess in (decision.value, theirs.predict(X_test))
    ]
    return [*errors, np.mean((decision.lower <= y_test) & (y_test <= decision.upper))]


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    folder = data_folder()
    paths = sorted(folder.glob("tabular/*.csv"))
    ICMClassifier().fit(*next(folds(paths[0]))[:2])  # compile first
    print_row(
        "set",
        "error",
        "out of bag",
        "rejected",
        "error ratio",
        "accepted ratio",
        "AURC ratio",
        "fit s",
        "CatBoost s",
    )
    results, ratios = [], []
    for path in paths:
        result = np.mean([classify(*fold) for fold in folds(path)], axis=0)
        results.append(result)
        ratios.append((result[:3] + OFFSETS) / (result[3:6] + OFFSETS))
        print_row(path.stem, *result[[0, 8, 9]], *ratios[-1], *result[6:8])
    results = np.array(results)
    print_row("all", "", "", "", *geometric_mean(ratios), *results[:, 6:8].sum(axis=0))
    gap = results[:, 8] - results[:, 0]
    print(
        f"Out-of-bag less test error: mean {gap.mean():.4f}, mean size {np.abs(gap).mean():.4f}\n"
    )
    print_row("set", "RMSE", "CatBoost's", "ratio", "90% intervals cover")
    for path in sorted(folder.glob("regression/*.csv")):
        ours, theirs, cover = np.mean([regress(*fold) for fold in folds(path, True)], axis=0)
        print_row(path.stem, ours, theirs, ours / theirs, cover)


if __name__ == "__main__":
    main()
