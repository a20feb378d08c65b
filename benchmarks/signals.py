"""Test accuracy on signal sets, in their own splits. MiniRocket runs too if aeon is installed."""

import time
from importlib.util import find_spec

import numpy as np

from benchmarks.protocol import data_folder, print_row, read
from demur import ICMClassifier


def minirocket():
    from aeon.classification.convolution_based import MiniRocketClassifier

    return MiniRocketClassifier(n_jobs=-1, random_state=0)


def sets(folder):
    for path in sorted([*folder.glob("signals/*_train.csv"), *folder.glob("seismic/*_train.csv")]):
        parts = read(path), read(path.with_name(path.name.replace("_train", "_test")))
        split = [one for X, y in parts for one in (X.to_numpy(float)[:, None], y.astype(str))]
        yield path.stem.removesuffix("_train"), split
    for path in sorted(folder.glob("channels/*.npz")):
        data = np.load(path)
        if data["y_train"].dtype.kind == "U":
            X, X_test = (data[name].astype(float) for name in ("X_train", "X_test"))
            yield path.stem, [X, data["y_train"], X_test, data["y_test"]]


def score(estimator, X, y, X_test, y_test):
    start = time.perf_counter()
    estimator.fit(X, y)
    fitting, start = time.perf_counter() - start, time.perf_counter()
    labels = estimator.predict(X_test)
    return np.mean(labels == y_test), fitting, time.perf_counter() - start


def main():
    makers, results = [lambda: ICMClassifier(signal=True, random_state=0)], []
    makers += [minirocket] * bool(find_spec("aeon"))
    times = ("fit s", "score s")
    print_row(
        "set", "rows x channels", "accuracy", *times, *("MiniRocket", *times) * (len(makers) - 1)
    )
    for name, split in sets(data_folder()):
        for make in makers:  # compile first
            make().fit(split[0][:: len(split[1]) // 12], split[1][:: len(split[1]) // 12]).predict(
                split[2][:2]
            )
        results.append([figure for make in makers for figure in score(make(), *split)])
        print_row(name, "{} x {}".format(*split[0].shape), *results[-1])
    print_row("mean", "", *np.mean(results, axis=0))


if __name__ == "__main__":
    main()
