"""On fresh rows: is the requested share rejected, and does the guard catch unit mistakes?"""

from collections import Counter

import numpy as np

from benchmarks.protocol import data_folder, folds, print_row, text_columns
from demur import ICMClassifier

RATES = (0.05, 0.1, 0.2)


def unfamiliar(model, X):
    return np.mean(model.decide(X).reason == "unfamiliar")


def mistakes(model, X, X_test, rng):
    """The shares caught of rows times 1000, and of rows with one positive column off by 1000."""
    numbers = X.columns.difference(text_columns(X))
    if not any(X[name].nunique() > 10 for name in numbers):
        return np.nan, np.nan
    whole = X_test.copy()
    whole[numbers] = X_test[numbers] * 1000.0
    positive = [name for name in numbers if X[name].min() > 0 and X_test[name].min() > 0]
    caught = []
    for name in rng.permutation(positive)[:100]:
        present = X_test[X_test[name].notna()][:100]
        caught += [
            unfamiliar(model, present.assign(**{name: present[name] * f})) for f in (1e3, 1e-3)
        ]
    return unfamiliar(model, whole), np.mean(caught) if caught else np.nan


def main():
    rng, reasons, results = np.random.default_rng(0), Counter(), []
    print_row("set", *(f"at {rate}" for rate in RATES), "false alarms", "rows x 1000", "one column")
    for path in sorted(data_folder().glob("tabular/*.csv")):
        measured = []
        for X, y, X_test, _ in folds(path):
            model = ICMClassifier(random_state=0).fit(X, y)
            decisions = [model.calibrate(reject_rate=rate).decide(X_test) for rate in RATES]
            reasons.update(reason for d in decisions for reason in d.reason if reason)
            shares = [d.rejected.mean() for d in decisions]
            measured.append([*shares, unfamiliar(model, X_test), *mistakes(model, X, X_test, rng)])
        results.append(np.mean(measured, axis=0))
        print_row(path.stem, *results[-1])
    results = np.array(results)
    print_row("mean", *np.nanmean(results, axis=0))
    print_row("mean gap", *np.abs(results[:, :3] - RATES).mean(axis=0))
    print("Reasons:", dict(reasons))


if __name__ == "__main__":
    main()
