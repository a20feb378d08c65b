"""Each bias constraint's effect on wide tables, with its spread over seeds.

Settings are fixed, so a penalised ensemble differs from the plain one in the penalty alone.
Cells are the change in Brier loss (x 1000) and in error (points): mean, and deviation over seeds.
"""

import numpy as np

from benchmarks.protocol import data_folder, folds, print_row
from demur import EnsembleClassifier
from demur.core.kernels.indices import INDICES

SETS = ("extreme/khan", "tabular/pd_speech", "tabular/sonar", "tabular/dna")
SEEDS = range(5)
# The indices differ in scale: on a logistic unit, BCM and the additive ones stay below 1.
WEIGHTS = dict.fromkeys(INDICES, (0.1, 1.0)) | dict.fromkeys(
    ("skewness1", "kurtosis1", "negentropy"), (0.01, 0.1)
)


def measure(splits, **penalty):
    """[seeds, 2]: the Brier loss and the error, averaged over folds."""
    results = np.zeros((len(SEEDS), 2))
    for seed in SEEDS:
        for X, y, X_test, y_test in splits:
            ensemble = EnsembleClassifier(
                hidden=(16,),
                n_members=10,
                noise=0.2,
                weight_decay=0.1,
                column_decay=0.02,
                epochs=max(10, 6400 // len(y)),
                random_state=seed,
                **penalty,
            ).fit(X, y)
            decision = ensemble.decide(X_test)
            residuals = decision.probabilities - (y_test[:, None] == ensemble.classes_)
            brier, error = (
                np.square(residuals).sum(axis=1).mean(),
                np.mean(decision.label != y_test),
            )
            results[seed] += 1000 * brier, 100 * error
    return results / len(splits)


def cell(results, sign=""):
    pairs = zip(results.mean(axis=0), results.std(axis=0, ddof=1), strict=True)
    return "; ".join(f"{mean:{sign}.1f} ± {spread:.1f}" for mean, spread in pairs)


def main():
    sets = [
        [(X.to_numpy(), y, new.to_numpy(), truth) for X, y, new, truth in folds(path)]
        for path in (data_folder() / f"{name}.csv" for name in SETS)
    ]
    plain = [measure(splits) for splits in sets]
    print_row("penalty", "weight", *(name.split("/")[1] for name in SETS))
    print_row("none", "", *map(cell, plain))
    for penalty in INDICES:
        for weight in WEIGHTS[penalty]:
            found = [measure(splits, penalty=penalty, penalty_weight=weight) for splits in sets]
            changes = (cell(new - old, "+") for new, old in zip(found, plain, strict=True))
            print_row(penalty, str(weight), *changes)


if __name__ == "__main__":
    main()
