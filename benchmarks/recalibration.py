"""Whether a promise that `calibrate --from-log` restores comes true.

python -m benchmarks.recalibration [TRIALS]

Each trial logs a good month and a month of the tutorial's downturn, and restores the promise on
them. Its true error is measured on 20,000 more rows of the downturn.
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

from demur import EnsembleClassifier
from demur.app.cli.sample_loans import _applications
from demur.core.analysis.promises import promises_of
from demur.core.calibration.dials import Dials
from demur.core.calibration.recalibration import recalibrate
from demur.core.calibration.recent_rows import first_recent_row
from demur.core.errors import CertificateError

MONTH = 1200


def draw(rng, *months):
    table = pl.concat([_applications("a", rows, rng, downturn) for rows, downturn in months])
    return table.drop("number", "label"), table["label"].to_numpy()


def restored(model, rng):
    X, y = draw(rng, (MONTH, False), (MONTH, True))
    rows, times = model.predictor.read_labelled(X, y), np.arange(len(y))
    first = first_recent_row(model.predictor, rows, model.decide(X), times)
    rules = recalibrate(model.predictor, model.rules, Dials(), rows.take(times[first:]))
    return replace(model, rules=rules)


def report(name, model, trials, rng):
    X, y = draw(rng, (20_000, True))
    results = []
    for _ in range(trials):
        try:
            new = restored(model, rng)
        except CertificateError:
            continue
        decision = new.decide(X)
        error = (decision.label != y)[~decision.rejected].mean()
        limit = promises_of(new, new.row_rule).error.limit
        results.append(
            (error <= limit, new.quality.accepted_error, error, decision.rejected.mean())
        )
    true, printed, error, rejected = np.mean(results, axis=0) if results else [np.nan] * 4
    print(
        f"{name}: limit {promises_of(model, model.row_rule).error.limit:.1%}, restored in "
        f"{len(results)} of {trials}, true in {true:.0%}, error {error:.1%} "
        f"({printed:.1%} printed), rejects {rejected:.0%}",
        flush=True,
    )


def main(trials):
    rng = np.random.default_rng(1)
    for rows in (200, 4000):
        model = EnsembleClassifier(random_state=0, n_jobs=1).fit(*draw(rng, (rows, False))).model_
        report(f"{rows:,} training rows", model, trials, rng)
        certified = model.calibrate(*draw(rng, (4000, False)), max_error=0.05)
        report(f"{rows:,} training rows, certified", certified, trials, rng)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
