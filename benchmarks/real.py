"""Fifty public tables, each split as it would be used: is the promise kept, and CatBoost beaten?

Give the folder of data sets, and then any tables to run alone. demur gets every column and no
option. CatBoost gets no group's identifier, and dates as numbers.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

from benchmarks.protocol import (
    data_folder,
    geometric_mean,
    print_row,
    promises_by_situation,
    read,
    text_columns,
)
from demur import DemurError, DependenceWarning, ICMClassifier, ICMRegressor

JUDGED_SHARE = 0.1  # a situation with fewer of the test rows is not judged


class Result(NamedTuple):
    loss_ratio: float
    width: float
    broken: list[str]
    seconds: float
    catboost_seconds: float


def loss_of(means, y, classes):
    """Return the RMSE, or the root of the Brier score plus 0.002."""
    if classes is None:
        return float(np.sqrt(np.mean(np.square(means - y))))
    return float(np.sqrt(np.square(means - (y[:, None] == classes)).sum(axis=1).mean() + 0.002))


def for_catboost(X, split):
    X = X.drop(columns=split.removeprefix("group "), errors="ignore")
    for name in text_columns(X):
        if X[name].dropna().astype(str).str.match(r"\d{4}[-/]\d\d[-/]\d\d").all():
            moments = pd.to_datetime(X[name], format="ISO8601", utc=True)
            X[name] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        else:
            X[name] = X[name].astype(object).fillna("").astype(str)
    return X


def catboost_loss(table, X, y, X_new, y_new):
    """Return default CatBoost's loss, and its CPU time for training."""
    both = for_catboost(pd.concat([X, X_new], ignore_index=True), table.split)
    options = {"verbose": 0, "allow_writing_files": False, "cat_features": text_columns(both)}
    start = time.process_time()
    if table.task == "regression":
        peer = CatBoostRegressor(**options).fit(both[: len(X)], y)
        return loss_of(peer.predict(both[len(X) :]), y_new, None), time.process_time() - start
    peer = CatBoostClassifier(**options).fit(both[: len(X)], y.astype(str))
    loss = loss_of(peer.predict_proba(both[len(X) :]), y_new.astype(str), peer.classes_)
    return loss, time.process_time() - start


def broken_promises(promised, found, decision, y, rows):
    """Return the promises that a situation's test `rows` break, by the protocol's three tests."""
    broken, accepted = [], rows & ~decision.rejected
    if accepted.sum() > 1 and "accepted_error" in promised.ranges:
        error = found.accepted_error
        if hasattr(decision, "value"):
            squares = np.square(decision.value - y)[accepted]
            standard_error = squares.std() / np.sqrt(len(squares)) / (2 * error + 1e-12)
            if ((decision.lower <= y) & (y <= decision.upper))[accepted].mean() < 0.8:
                broken.append("intervals")
        else:
            standard_error = np.sqrt(error * (1 - error) / accepted.sum())
        if error - 2 * standard_error > 1.1 * promised.ranges["accepted_error"][1]:
            broken.append("error")
    lowest, highest = promised.ranges["reject_rate"]
    if not lowest - 0.1 <= found.reject_rate <= highest + 0.1:
        broken.append("reject rate")
    return broken


def width_of(quality, task):
    offset = 0 if task == "regression" else 0.005
    far_end = quality.ranges.get("accepted_error", (0, 0))[1]
    return (far_end + offset) / (quality.accepted_error + offset)


def run(table, folder):
    X, y = read(folder / f"{table.set}_train.csv")
    X_new, y_new = read(folder / f"{table.set}_test.csv")
    is_regression = table.task == "regression"
    start = time.process_time()
    model = (ICMRegressor if is_regression else ICMClassifier)(random_state=0).fit(X, y).model_
    seconds = time.process_time() - start

    decision, found = model.decide(X_new), model.evaluate(X_new, y_new)
    broken, described, width = [], [], None
    for situation, promised, quality in promises_by_situation(model, found):
        if quality.rows < JUDGED_SHARE * found.rows:
            continue
        rows = decision.situation == situation if found.situations else np.ones(len(y_new), bool)
        broken += broken_promises(promised, quality, decision, y_new, rows)
        width = width or width_of(promised, table.task)
        described.append(
            f"{situation}: {promised.accepted_error:.3g} promised, "
            f"{quality.accepted_error or 0:.3g} found, "
            f"{quality.reject_rate:.0%} rejected for {promised.reject_rate:.0%}"
        )
    if is_regression:
        loss = loss_of(decision.value, y_new, None)
    else:
        loss = loss_of(decision.probabilities, y_new, model.classes_)
    peer_loss, peer_seconds = catboost_loss(table, X, y, X_new, y_new)
    ties = ", ".join(model.dependence.ties)
    print_row(
        table.set,
        table.split,
        ties,
        "; ".join(described),
        ", ".join(broken),
        width,
        loss / peer_loss,
        seconds,
        seconds / peer_seconds,
    )
    return Result(loss / peer_loss, width, broken, seconds, peer_seconds)


def compile_kernels():
    """Keep the one-off compilation out of the first table's time."""
    X = np.random.default_rng(0).normal(size=(200, 4))
    ICMClassifier().fit(X, X[:, 0] > 0)
    ICMRegressor().fit(X, X[:, 0])


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    folder, chosen = data_folder() / "real", sys.argv[2:]
    print_row(
        *("table", "split", "ties", "accepted error", "broken", "width", "loss over CatBoost's"),
        *("CPU s", "over CatBoost's"),
    )
    compile_kernels()
    results, refused = [], 0
    for table in pd.read_csv(folder / "index.csv").itertuples():
        if chosen and table.set not in chosen:
            continue
        try:
            results.append(run(table, folder))
        except DemurError as error:
            refused += 1
            print_row(table.set, table.split, f"refused: {error}")
    ratios = np.array([result.loss_ratio for result in results])
    times = [result.seconds / result.catboost_seconds for result in results]
    print(f"\nTables refused: {refused}")
    print(f"Tables with a broken promise: {sum(bool(result.broken) for result in results)}")
    print(f"Median width of the ranges: {np.median([result.width for result in results]):.3f}")
    print(f"Loss over CatBoost's, geometric mean: {geometric_mean(ratios):.3f}")
    print(f"Tables on which it is over 1.1: {np.count_nonzero(ratios > 1.1)}")
    print(f"Training CPU over CatBoost's, geometric mean: {geometric_mean(times):.2f}")
    slow = [ratio for ratio, result in zip(times, results, strict=True) if result.seconds > 3]
    print(f"The worst of those that take over 3 CPU seconds: {max(slow, default=np.nan):.1f}")


if __name__ == "__main__":
    main()
