"""What the cascade changes, and the default model's speed against CatBoost's, on the same rows."""

import time
import warnings

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor

from benchmarks.business import split
from benchmarks.protocol import data_folder, folds, geometric_mean, print_row
from benchmarks.tables import catboost, risks
from demur import DependenceWarning, ICMClassifier, ICMRegressor

MANY = 20_000


def sets(folder):
    for path in sorted(folder.glob("tabular/*.csv")):
        yield path.stem, False, list(folds(path))
    for path in sorted(folder.glob("business/*.csv")):
        if found := split(path):
            yield path.stem, found[0], [found[1]]


def figures(model, X, y):
    """Accepted error, AURC and Brier score. For values: accepted RMSE, nothing, squared error."""
    decision = model.decide(X)
    if model.target.task == "regression":
        squares = np.square(decision.value - y)
        return [squares[~decision.rejected].mean() ** 0.5, np.nan, squares.mean()]
    wrong, shares = decision.label != y, decision.probabilities
    brier = np.square(shares - (y[:, None] == model.classes_)).sum(axis=1).mean()
    aurc = risks(wrong, shares.max(axis=1)).mean()
    return [wrong[~decision.rejected].mean() + 0.005, aurc + 0.001, brier]


def without_cascade(model):
    """As `cascade=False` trains it, but for lower ranks that would seldom open."""
    rest = [name for name in model.policy.order if name != "committee"]
    ranked = model.with_policy(order=["committee", *rest])
    return ranked.calibrate(reject_rate=model.reject_rate)


def seconds(calls, inputs):
    """The median for each call. They take turns, and each input is used once."""
    times = np.empty((len(inputs[0]), len(calls)))
    for turn, own in enumerate(zip(*inputs, strict=True)):
        for k, (call, rows) in enumerate(zip(calls, own, strict=True)):
            start = time.perf_counter()
            call(rows)
            times[turn, k] = time.perf_counter() - start
    return np.median(times, axis=0)


def speeds(model, X, y, X_test):
    """Seconds for ours and for CatBoost's, on many rows of a frame and then on one."""
    regression = model.target.task == "regression"
    peer, _, filled = catboost(
        CatBoostRegressor if regression else CatBoostClassifier, X, y, X_test
    )
    calls = model.decide, peer.predict if regression else peer.predict_proba
    picked = np.random.default_rng(0).integers(len(X_test), size=MANY)
    many = [[frame.iloc[picked]] * 9 for frame in (X_test, filled)]
    one = [[frame.iloc[[row]] for row in picked[:300]] for frame in (X_test, filled)]
    return *seconds(calls, many), *seconds(calls, one)


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    print_row(
        *("set", "won early", "accepted error", "AURC", "Brier"),
        *("20,000 rows ms", "ratio", "one row us", "ratio"),
    )
    results = []
    for name, regression, splits in sets(data_folder()):
        measured, early = [], []
        for X, y, X_test, y_test in splits:
            model = (ICMRegressor if regression else ICMClassifier)(random_state=0).fit(X, y).model_
            measured.append(
                [figures(one, X_test, y_test) for one in (model, without_cascade(model))]
            )
            decision = model.decide(X_test)
            early.append(np.mean(decision.winner[~decision.rejected] != "committee"))
        ours, plain = np.mean(measured, axis=0)
        many, their_many, one, their_one = speeds(model, X, y, X_test)
        results.append([np.mean(early), *ours / plain, many / their_many, one / their_one])
        *quality, many_ratio, one_ratio = results[-1]
        print_row(name, *quality, round(many * 1e3), many_ratio, round(one * 1e6), one_ratio)
    won, *ratios = np.transpose(results)
    means = [geometric_mean(column[~np.isnan(column)]) for column in ratios]
    print_row("all", won.mean(), *means[:3], "", means[3], "", means[4])


if __name__ == "__main__":
    main()
