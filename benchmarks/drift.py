"""Drift on public tables: false alarms on unchanged rows, and how often a shift is named.

python -m benchmarks.drift FOLDER [TRIALS]

Each trial splits a table at random, by group where it has groups. Two thirds make the reference.
The rest is sent once (at most 2,000 rows), and also drawn with replacement up to 2,000 rows. In
those, one numeric column, chosen at random, is then shifted by half its standard deviation.
"""

import sys
import warnings

import numpy as np

from benchmarks.protocol import data_folder, print_row, read
from demur.core.analysis.drift import measure_drift
from demur.core.data.groups import hold_out
from demur.core.data.kinds import CATEGORY, NUMBER
from demur.core.data.kinds.category import UNSEEN
from demur.core.datasets.training_set import training_set
from demur.core.free_text.known_words import known_shares
from demur.core.free_text.terms import FEWEST_GROUPS, group_counts
from demur.core.tasks import Classification, Regression
from demur.core.training.histograms import fit_histograms

FOLDERS = ("tabular", "extreme", "regression", "business", "dependent")
ROWS = 2000


def as_served(training, live):
    """The live rows' cells, as a model that knew only the training rows would watch them."""
    cells, schema = live.cells.copy(), live.schema
    for column in schema.columns_of(CATEGORY):
        codes, counts = np.unique(training.cells[:, column], return_counts=True)
        listed = codes[counts >= (2 if UNSEEN in codes else 1)]
        cells[(cells[:, column] >= 0) & ~np.isin(cells[:, column], listed), column] = UNSEEN
    for column in schema.free_text_columns:
        counts = group_counts(training.rows.values(schema, column), training.groups, spelled=False)
        texts = live.rows.values(schema, column)
        cells[:, column] = 1 - known_shares(texts, counts >= FEWEST_GROUPS)
    return cells


def trial(data, rng):
    """Whether any column drifted, sent once and with repeats, and whether the shift was named."""
    held = hold_out(data.groups, 1 / 3, rng)
    training = data.take(~held)
    reference, schema = fit_histograms(training), data.schema

    def drifted(cells):
        return measure_drift(reference, schema, reference.count(schema, cells)).drifted

    # A group's rows arrive together.
    order = np.argsort(rng.permutation(len(data))[data.groups[held]], kind="stable")
    once = as_served(training, data.take(held))[order[:ROWS]]
    repeated = once if len(once) == ROWS else once[rng.integers(len(once), size=ROWS)]
    spreads = np.nanstd(data.cells[:, reference.columns], axis=0)
    numbers = np.flatnonzero((schema.kinds[reference.columns] == NUMBER.code) & (spreads > 0))
    named = np.nan
    if len(numbers):
        k, shifted = rng.choice(numbers), repeated.copy()
        shifted[:, reference.columns[k]] += rng.choice([-0.5, 0.5]) * spreads[k]
        named = drifted(shifted)[k]
    return drifted(once).any(), drifted(repeated).any(), named


def main():
    warnings.simplefilter("ignore")
    trials = int(sys.argv[2]) if sys.argv[2:] else 400
    print_row("table", "rows", "columns", "quiet", "quiet with repeats", "shift named")
    for path in (path for name in FOLDERS for path in sorted(data_folder().glob(f"{name}/*.csv"))):
        X, y = read(path, 20_000)
        is_amount = y.dtype.kind in "fi" and len(np.unique(y)) > 8
        data = training_set(X, y, task=Regression if is_amount else Classification)
        if fit_histograms(data) is None:
            continue
        rng = np.random.default_rng(0)
        once, repeated, named = np.mean([trial(data, rng) for _ in range(trials)], axis=0)
        print_row(path.stem, len(data), len(data.schema.names), 1 - once, 1 - repeated, named)


if __name__ == "__main__":
    main()
