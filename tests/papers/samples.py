"""Data whose structure is known."""

import numpy as np
import pandas as pd


def hidden_clusters(seed, rows=1000):
    """Two clusters along the least variable of 30 rotated axes: the rows, that axis, the sides."""
    rng = np.random.default_rng(seed)
    X, sides = rng.normal(size=(rows, 30)) * np.linspace(1, 4, 30), rng.integers(2, size=rows)
    X[:, 0] = (X[:, 0] + 6 * sides - 3) / 10**0.5
    rotation = np.linalg.qr(rng.normal(size=(30, 30)))[0]
    return X @ rotation.T, rotation[:, 0], sides


def cosine(fitted, axis):
    found = fitted.components_[0]
    return abs(found @ axis) / np.linalg.norm(found)


def ridges(rows=400, seed=0, noise=0.1):
    """Two ridge functions of six columns: the rows, noisy values, and true ones."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 6))
    truth = np.sin(2 * (X[:, 0] + X[:, 1])) + (X[:, 2] - X[:, 3]) ** 2
    return X, truth + rng.normal(0, noise, rows), truth


def cycles():
    """Counts by year, like the sunspots'."""
    years = np.arange(1700, 1956)
    noise = np.random.default_rng(0).normal(0, 3, len(years))
    return pd.DataFrame({"year": years, "count": 60 + 45 * np.sin(years * 0.57) + noise})
