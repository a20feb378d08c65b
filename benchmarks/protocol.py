"""How the accuracy benchmarks read and split their data. A file's last column is its outcome."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

from demur.core.router import deciding_rule

MOST_ROWS = 3000


def data_folder():
    if len(sys.argv) < 2:
        sys.exit("Give the folder of data sets; docs/benchmarks.md says what it holds.")
    return Path(sys.argv[1])


def read(path, most=None):
    frame = pd.read_csv(path)
    if most and len(frame) > most:
        frame = frame.sample(most, random_state=0).reset_index(drop=True)
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()


def folds(path, regression=False):
    X, y = read(path, MOST_ROWS)
    splitter = (KFold if regression else StratifiedKFold)(3, shuffle=True, random_state=0)
    for train, test in splitter.split(X, y):
        yield X.iloc[train], y[train], X.iloc[test], y[test]


def text_columns(X):
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def print_row(*cells):
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts) + " |", flush=True)


def promises_by_situation(model, found):
    """Return each situation, its promise and what its rows showed, with the most rows first."""
    by_situation = found.situations or {"known": found}
    return [
        (situation, model.rules[deciding_rule(model.rules, situation)[0]].quality, quality)
        for situation, quality in sorted(by_situation.items(), key=lambda item: -item[1].rows)
    ]
