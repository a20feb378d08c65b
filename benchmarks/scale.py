"""Training's time and peak memory on long and on wide tables, each in a fresh process."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.protocol import data_folder, print_row, read
from demur import ICMClassifier
from demur.core.records import to_bytes


def synthetic(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + 500, columns))
    y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + 0.3 * rng.normal(size=len(X)) > 0.8
    return X[:rows], X[rows:], y[:rows], y[rows:]


def many_classes(rows, classes):
    rng = np.random.default_rng(0)
    y = np.arange(rows + 500) % classes
    X = rng.normal(size=(classes, 10))[y] + 0.5 * rng.normal(size=(len(y), 10))
    return X[:rows], X[rows:], y[:rows], y[rows:]


def real(path):
    X, y = read(path)
    return train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)


def measure(source, *arguments):
    X, X_test, y, y_test = source(*arguments)
    ICMClassifier(n_members=4).fit(*synthetic(100, 4)[::2])  # load the kernels
    start = time.perf_counter()
    model = ICMClassifier(random_state=0).fit(X, y).model_
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    error = np.mean(model.predict(X_test) != y_test)
    return (
        "{:,} x {:,}".format(*X.shape),
        seconds,
        peak,
        len(to_bytes(model)) / 1e6,
        model.quality.error,
        error,
    )


def main():
    cases = [(path.stem, real, path) for path in sorted(data_folder().glob("extreme/*.csv"))]
    cases.append(("300 classes", many_classes, 1500, 300))
    shapes = ((10_000, 100), (100_000, 100), (500, 2000), (500, 20_000))
    print_row("set", "shape", "fit s", "peak MB", "file MB", "out-of-bag error", "test error")
    for name, *case in cases + [("synthetic", synthetic, *shape) for shape in shapes]:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print_row(name, *process.submit(measure, *case).result())


if __name__ == "__main__":
    main()
