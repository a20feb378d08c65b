"""Each bias constraint's effect on wide tables, with its spread over seeds.

Settings are fixed, so a penalised ensemble differs from the plain one in the penalty alone.
Cells are the change in Brier loss (x 1000) and in error (points): mean, and deviation over seeds.
With --default-model after the folder, the best penalty is tried inside the default model.
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.protocol import data_folder, folds, print_row
from demur import EnsembleClassifier
from demur.core.datasets.training_set import training_set
from demur.core.kernels.indices import INDICES
from demur.core.learners.networks import Networks
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.train import train_model

SETS = ("extreme/khan", "tabular/pd_speech", "tabular/sonar", "tabular/dna")
# The indices differ in scale: on a logistic unit, BCM and the additive ones stay below 1.
WEIGHTS = dict.fromkeys(INDICES, (0.1, 1.0)) | dict.fromkeys(
    ("skewness1", "kurtosis1", "negentropy"), (0.01, 0.1)
)


def ensemble(X, y, seed, penalty, weight):
    return EnsembleClassifier(
        hidden=(16,),
        n_members=10,
        noise=0.2,
        weight_decay=0.1,
        column_decay=0.02,
        epochs=max(10, 6400 // len(y)),
        penalty=penalty,
        penalty_weight=weight,
        random_state=seed,
    ).fit(X, y)


def default_model(X, y, seed, penalty, weight):
    """With the penalty on each of its ensembles of networks."""

    def penalised(recipe):
        if not isinstance(recipe.learner, Networks):
            return recipe
        learner = replace(recipe.learner, penalty=penalty, penalty_weight=weight)
        return replace(recipe, learner=learner)

    data = training_set(X, y)
    recipes = {name: penalised(recipe) for name, recipe in default_recipes(data).items()}
    return train_model(data, Plan(lambda _: recipes, n_members=12, seed=seed))


def measure(train, seeds, splits, penalty=None, weight=0.0):
    """[seeds, 2]: the Brier loss and the error, averaged over folds."""
    results = np.zeros((seeds, 2))
    for seed, (X, y, X_test, y_test) in product(range(seeds), splits):
        model = train(X, y, seed, penalty, weight)
        decision = model.decide(X_test)
        residuals = decision.probabilities - (y_test[:, None] == model.classes_)
        brier, error = np.square(residuals).sum(axis=1).mean(), np.mean(decision.label != y_test)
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
    train, seeds, trials = ensemble, 5, [(i, w) for i in INDICES for w in WEIGHTS[i]]
    if "--default-model" in sys.argv:
        train, seeds, trials = default_model, 2, [("kurtosis2", 1.0)]
    plain = [measure(train, seeds, splits) for splits in sets]
    print_row("penalty", "weight", *(name.split("/")[1] for name in SETS))
    print_row("none", "", *map(cell, plain))
    for penalty, weight in trials:
        found = [measure(train, seeds, splits, penalty, weight) for splits in sets]
        changes = (cell(new - old, "+") for new, old in zip(found, plain, strict=True))
        print_row(penalty, str(weight), *changes)


if __name__ == "__main__":
    main()
