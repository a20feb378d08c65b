"""Test accuracy on signal sets, in their own splits. MiniRocket runs too if aeon is installed."""

import time
from importlib.util import find_spec

import numpy as np

from benchmarks.protocol import data_folder, print_row, read
from demur import ICMClassifier


def minirocket():
    from aeon.classification.convolution_based import MiniRocketClassifier

    return MiniRocketClassifier(n_jobs=-1, random_state=0)


def score(estimator, X, y, X_test, y_test):
    start = time.perf_counter()
    estimator.fit(X, y)
    seconds = time.perf_counter() - start
    return np.mean(estimator.predict(X_test) == y_test), seconds


def main():
    folder, results = data_folder(), []
    makers = [lambda: ICMClassifier(signal=True, random_state=0)] + [minirocket] * bool(
        find_spec("aeon")
    )
    print_row("set", "accuracy", "fit s", *["MiniRocket", "fit s"] * (len(makers) - 1))
    for path in [
        *sorted(folder.glob("signals/*_train.csv")),
        *sorted(folder.glob("seismic/*_train.csv")),
    ]:
        (X, y), (X_test, y_test) = (
            read(path),
            read(path.with_name(path.name.replace("_train", "_test"))),
        )
        split = X.to_numpy(float), y, X_test.to_numpy(float), y_test
        if not results:  # compile first
            for make in makers:
                score(make(), *split)
        results.append([figure for make in makers for figure in score(make(), *split)])
        print_row(path.stem.removesuffix("_train"), *results[-1])
    print_row("mean", *np.mean(results, axis=0))


if __name__ == "__main__":
    main()
