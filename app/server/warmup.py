"""Train and use small models, which fills numba's cache. The Docker image runs this when built."""

import numpy as np

from demur.core.estimators.machine import ICMClassifier
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes


def warm_up() -> None:
    """Train, save, load and use a tiny model of a table and one of a signal."""
    X = np.random.default_rng(0).normal(size=(120, 32))
    for signal in (False, True):
        model = ICMClassifier(signal=signal, random_state=0).fit(X, X[:, 0] > 0).model_
        read_model(to_bytes(model)).warm().decide(X)


if __name__ == "__main__":
    warm_up()
