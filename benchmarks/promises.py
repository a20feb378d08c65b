"""Do the summary's figures come true on new rows, when the training rows are not independent?

Every model is trained with no option beyond those that its row of the table names.
"""

import warnings

import numpy as np
import pandas as pd

from benchmarks.protocol import data_folder, print_row, promises_by_situation, read
from demur import DependenceWarning, ICMClassifier, ICMRegressor
from demur.core.datasets.training_set import training_set
from demur.core.errors import CertificateError
from demur.core.tasks import Classification, Regression


def pair(train, test):
    return *read(train), *read(test)


def with_copies(path):
    X, y = read(path)
    order = np.random.default_rng(0).permutation(len(X))
    rows = np.concatenate([order[:1400], np.random.default_rng(1).choice(order[:1400], 600)])
    return X.iloc[rows], y[rows], X.iloc[order[1400:]], y[order[1400:]]


def replicates(seed=0):
    """Three noisy measurements of each of 300 samples, shuffled, and 3,000 new samples."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=(3300, 12))
    y = samples[:, :3].sum(axis=1) + rng.logistic(0, 0.7, 3300) > 0
    rows = np.concatenate([rng.permutation(np.repeat(np.arange(300), 3)), np.arange(300, 3300)])
    X = samples[rows] + 0.1 * rng.normal(size=(len(rows), 12))
    return X[:900], y[rows[:900]], X[900:], y[rows[900:]]


def without_first(X, y, X_new, y_new):
    return X.iloc[:, 1:], y, X_new.iloc[:, 1:], y_new


def cases(folder):
    liver, union = (
        pair(folder / f"dependent/{name}_train.csv", folder / f"dependent/{name}_test.csv")
        for name in ("liver_visits", "union_panel")
    )
    yield "liver_visits", liver, {}
    yield "liver_visits, no id", without_first(*liver), {}
    yield "union_panel", union, {}
    yield "union_panel, no id", without_first(*union), {}
    yield "credit with copies", with_copies(folder / "tabular/credit.csv"), {}
    yield "replicates", replicates(), {}
    if (made := folder.parent / "cases").is_dir():
        coins = pair(made / "coin_tosses_train.csv", made / "coin_tosses_new.csv")
        fraud = pair(made / "fraud_weeks_train.csv", made / "fraud_weeks_next.csv")
        yield "coin_tosses", coins, {}
        yield "coin_tosses, no id", without_first(*coins), {}
        yield "fraud_weeks", fraud, {}
        yield "fraud_weeks, costs", fraud, {"costs": {"fraud": 20}, "reject_rate": 0.15}


def ranged(quality, name):
    low, high = quality.ranges[name]
    return f"{getattr(quality, name):.3f} ({low:.3f} to {high:.3f})"


def classification(folder):
    figures = ("error promised", "on new rows", "rejected promised", "on new rows")
    print_row("set", "found", "situation", *figures)
    for name, (X, y, *new), options in cases(folder):
        model = ICMClassifier(random_state=0, **options).fit(X, y).model_
        situation, promised, found = promises_by_situation(model, model.evaluate(*new))[0]
        print_row(
            name,
            ", ".join(model.dependence.ties),
            situation,
            *(ranged(promised, "accepted_error"), found.accepted_error),
            *(ranged(promised, "reject_rate"), found.reject_rate),
        )
        if "fraud" in found.classes:
            shares = (quality.classes["fraud"].miss_rate for quality in (promised, found))
            print("Frauds missed: {:.3f} promised, {:.3f} on new rows".format(*shares))


def certificates(folder):
    print_row("set", "max_error", "certified", "new rows rejected", "their accepted error")
    for name, (X, y, *new), _ in cases(folder):
        for limit in (0.05, 0.08, 0.2) if name.startswith(("coin", "credit")) else ():
            try:
                model = ICMClassifier(max_error=limit, random_state=0).fit(X, y).model_
                certified = [rule.name for rule in model.rules.values() if rule.certificate]
                found = model.evaluate(*new)
                print_row(
                    name, limit, ", ".join(certified), found.reject_rate, found.accepted_error
                )
            except CertificateError:
                print_row(name, limit, "no", "", "")


def intervals(folder):
    X, y, *new = pair(*(folder / f"dependent/ridership_{part}.csv" for part in ("train", "test")))
    model = ICMRegressor(random_state=0).fit(X, y).model_
    print_row("ridership", "promised", "on new rows")
    _, promised, found = promises_by_situation(model, model.evaluate(*new))[0]
    for name in ("interval_coverage", "accepted_error", "reject_rate"):
        print_row(name, ranged(promised, name), getattr(found, name))


def class_target(folder):
    X, y = read(folder / "business/card_default.csv")
    print_row("card_default, split", "missed", "referred", "false alarms")
    for seed in range(5):
        new = np.random.default_rng(seed).random(len(y)) < 0.25
        estimator = ICMClassifier(max_miss={"Yes": 0.2}, reject_rate=0.15, random_state=0)
        found = estimator.fit(X[~new], y[~new]).model_.evaluate(X[new], y[new])
        own = found.classes["Yes"]
        print_row(
            seed, own.miss_rate, found.reject_rate, own.false_alarms / (found.rows - own.rows)
        )


def structure(folder):
    print_row("set", "found", "rows", "groups")
    for kind in ("tabular", "business", "regression", "extreme"):
        for path in sorted(folder.glob(f"{kind}/*.csv")):
            frame = pd.read_csv(path)
            task = Regression if frame.columns[-1] == "target" else Classification
            data = training_set(frame.iloc[:, :-1], frame.iloc[:, -1], task=task)
            if ties := data.dependence.ties:
                print_row(f"{kind}/{path.stem}", ", ".join(ties), len(data), data.groups.max() + 1)


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    for part in (classification, certificates, intervals, class_target, structure):
        part(data_folder())
        print()


if __name__ == "__main__":
    main()
