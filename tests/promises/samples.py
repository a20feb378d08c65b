"""Seeded tables whose rows are tied together, and some that only look so."""

import numpy as np
import pandas as pd

from demur import EnsembleClassifier, EnsembleRegressor, ICMClassifier, ICMRegressor


def small(regression=False, **options):
    """Trees and a network: quick, and able to learn rows by heart."""
    machine, one = (
        (ICMRegressor, EnsembleRegressor) if regression else (ICMClassifier, EnsembleClassifier)
    )
    net = one(hidden=(8,), noise=0.1, weight_decay=0.01, column_decay=0, epochs=15)
    ensembles = [("trees", one("scaled", solver="trees")), ("net", net)]
    return machine(ensembles=ensembles, random_state=0, **options)


def visits(people=150, seed=0, first=0):
    """Several shuffled visits a person. Half of the outcome is the person's own."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(people), rng.integers(2, 8, people)))
    traits = rng.normal(size=(people, 5))
    X = pd.DataFrame(traits[who] + 0.6 * rng.normal(size=(len(who), 5)), columns=list("abcde"))
    X["height"] = rng.integers(150, 200, people)[who]
    X["ref"] = [f"P{first + n:04d}" for n in who]
    return X, np.where(traits[:, 0] + rng.normal(size=people) > 0, "ill", "well")[who]


def replicates(samples=200, each=3, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    true = rng.normal(size=(samples, 10))
    y = signal * true[:, 0] + rng.normal(0, 0.7, samples) > 0
    rows = rng.permutation(np.repeat(np.arange(samples), each))
    return true[rows] + 0.05 * rng.normal(size=(len(rows), 10)), y[rows]


def dated(rows=900, seed=0, start=0):
    """Two rows a day, and a target that rises with time."""
    rng = np.random.default_rng(seed)
    day = start + np.arange(rows) // 2
    X = pd.DataFrame({"x": rng.normal(size=rows), "on": np.datetime64("2023-01-01") + day})
    return X, X.x.to_numpy() + day / 150 + 0.4 * rng.normal(size=rows)


def rare(rows, seed=0):
    """With each row's true chance of "bad", which is about 7% in all."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    chance = 1 / (1 + np.exp(3.6 - 1.6 * X[:, 0] - 0.5 * X[:, 1]))
    return X, np.where(rng.random(rows) < chance, "bad", "good"), chance


def panel(weeks=range(40), shops=range(30), seed=0):
    """Return the shops' weekly rows and their sales. Each shop has a lasting level of its own."""
    rng = np.random.default_rng(seed)
    week, shop = (grid.ravel() for grid in np.meshgrid(weeks, shops, indexing="ij"))
    X = pd.DataFrame(rng.normal(size=(len(week), 2)).round(3), columns=["price", "ads"])
    X["shop"] = [f"S{number:02d}" for number in shop]
    X["date"] = (np.datetime64("2024-01-01") + 7 * week).astype(str)
    levels = np.random.default_rng(99).normal(0, 2, 100)
    return X, 20 - 3 * X.price + X.ads + levels[shop] + rng.normal(0, 0.5, len(X))
