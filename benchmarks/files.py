"""The reader beside polars alone, and the speed and memory of `demur predict`."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import polars as pl

from demur import ICMClassifier
from demur.app.tables.reading import read_upload
from tests.processes import peak_mb


def table(rows):
    rng = np.random.default_rng(0)
    numbers = {f"x{j}": rng.normal(size=rows).round(3) for j in range(10)}
    return pl.DataFrame(numbers | {f"c{j}": rng.choice(["own", "rent"], rows) for j in range(2)})


def best_ms(run, number):
    return 1000 * min(timeit.repeat(run, number=number, repeat=5)) / number


def compare_reading(schema):
    def ours(data):
        return read_upload(data, schema, 10**6)

    def polars(data):
        return [column.to_numpy() for column in pl.read_csv(data)]

    print("rows     polars to arrays, ms   demur to model input, ms")
    for rows, number in ((1, 200), (100, 100), (10_000, 5), (200_000, 1)):
        data = table(rows).write_csv().encode()
        theirs, own = (best_ms(partial(read, data), number) for read in (polars, ours))
        print(f"{rows:<8,} {theirs:20.2f} {own:26.2f}")


def score(folder, rows):
    table(rows).write_csv(folder / "rows.csv")
    began = time.perf_counter()
    peak = peak_mb("predict", "m.demur", "rows.csv", "-o", "out.csv", cwd=folder, stderr=DEVNULL)
    seconds = time.perf_counter() - began
    print(f"predict, {rows:>7,} rows: {seconds:5.1f} s with start-up, peak {peak:.0f} MB")


def main():
    X = table(1000)
    model = ICMClassifier(random_state=0).fit(X, (X["x0"] * X["x1"] + X["x2"] > 0)).model_
    compare_reading(model.schema)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "m.demur"))
        for rows in (1, 200_000, 600_000):
            score(Path(folder), rows)


if __name__ == "__main__":
    main()
