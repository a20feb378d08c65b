"""Projection pursuit: regression against the `projection-pursuit` package, and hidden clusters.

Needs `pip install projection-pursuit`. Both sides get standardised columns and one thread.
"""

import time
import warnings

import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from skpp import ProjectionPursuitRegressor as Peer
from threadpoolctl import threadpool_limits

from benchmarks.protocol import data_folder, print_row, read
from demur import ExploratoryProjectionPursuit, ProjectionPursuitRegressor
from tests.papers.samples import cosine, hidden_clusters


def cross_validate(estimator, X, y):
    """The mean RMSE, and the mean seconds of a fit."""
    results = []
    for train, test in KFold(3, shuffle=True, random_state=0).split(X):
        scaled, start = StandardScaler().fit(X[train]).transform(X), time.perf_counter()
        estimator.fit(scaled[train], y[train])
        seconds = time.perf_counter() - start
        results.append((np.mean((estimator.predict(scaled[test]) - y[test]) ** 2) ** 0.5, seconds))
    return np.mean(results, axis=0)


def regression():
    sets = {path.stem: read(path) for path in sorted(data_folder().glob("regression/*.csv"))}
    sets["friedman1"] = make_friedman1(1000, noise=1, random_state=0)
    sets["diabetes"] = load_diabetes(return_X_y=True)
    ours = ProjectionPursuitRegressor(n_jobs=1, random_state=0)
    ours.fit(*sets["diabetes"]).predict(sets["diabetes"][0])  # loads the kernels
    print_row("set", "RMSE", "bagged", "peer", "peer, 3 terms", "seconds", "peer's seconds")
    for name, (X, y) in sets.items():
        bagged = ProjectionPursuitRegressor(n_members=10, n_jobs=1, random_state=0)
        rivals = (ours, bagged, Peer(random_state=0), Peer(r=3, random_state=0))
        errors, seconds = np.transpose([cross_validate(one, np.asarray(X), y) for one in rivals])
        print_row(name, *errors, seconds[0], seconds[2])


def exploration():
    print_row("method", "median cosine", "least", "greatest")
    methods = {i: ExploratoryProjectionPursuit(1, i, random_state=0) for i in ("bcm", "negentropy")}
    for name, method in (methods | {"PCA": PCA(1)}).items():
        found = [cosine(method.fit(X), axis) for X, axis, _ in map(hidden_clusters, range(20))]
        print_row(name, np.median(found), min(found), max(found))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        regression()
        exploration()
