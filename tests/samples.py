"""Small seeded data sets."""

import numpy as np
import pandas as pd


def loans(rows=600, seed=0):
    """Numbers, text and gaps, with a noisy label of "good" or "bad"."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows).astype(float),
            "income": rng.lognormal(3.5, 0.4, rows).round(1),
            "debt": rng.normal(0, 1, rows).round(3),
            "home": rng.choice(["rent", "own", "other"], rows, p=[0.45, 0.45, 0.1]),
        }
    )
    score = 3 * np.log(X.income / 33) - 1.5 * X.debt + 1.5 * (X.home == "own") + (X.age - 44) / 20
    y = pd.Series(np.where(score + rng.logistic(0, 0.6, rows) > 0, "good", "bad"), name="label")
    X.loc[rng.random(rows) < 0.05, "income"] = np.nan
    return X, y


def write_loans(path="loans.csv", rows=200, seed=0, **columns):
    X, y = loans(rows, seed)
    X.assign(**{"label": y} | columns).to_csv(path, index=False)


def prices(rows=600, seed=0):
    """The same columns, with a number to predict."""
    X, _ = loans(rows, seed)
    noise = np.random.default_rng(seed + 1000).normal(0, 5, rows)
    return X, (500 + 2 * X.age + 20 * np.sin(2 * X.debt) + 30 * (X.home == "own") + noise).rename(
        "price"
    )


def waves(rows=120, samples=128, seed=0):
    """Noisy traces that hold a low or a high burst at a random time."""
    rng = np.random.default_rng(seed)
    y, time = np.arange(rows) % 2, np.arange(samples)
    burst = np.exp(-(((time - rng.uniform(0.2, 0.8, (rows, 1)) * samples) / (samples / 10)) ** 2))
    tone = np.sin(time * np.where(y, 1.2, 0.4)[:, None] + rng.uniform(0, 6, (rows, 1)))
    return 3 * burst * tone + rng.normal(0, 0.5, (rows, samples)), np.array(["low", "high"])[y]


def records(X):
    """A frame as JSON rows."""
    return X.astype(object).where(X.notna(), None).to_dict("records")


_FILLER = ("the", "parcel", "box", "came", "on", "monday", "and", "we", "opened", "it", "then")
_PRAISE, _BLAME = ("splendid", "delicious", "lovely"), ("dreadful", "stale", "broken")


def reviews(rows=400, seed=0):
    """Free text in which one word tells the label in nine rows of ten, beside a useless number."""
    rng = np.random.default_rng(seed)
    good = rng.random(rows) < 0.5
    told = np.where(rng.random(rows) < 0.9, good, ~good)
    texts = [
        " ".join(
            rng.permutation([*rng.choice(_FILLER, 11), rng.choice(_PRAISE if one else _BLAME)])
        )
        for one in told
    ]
    X = pd.DataFrame({"review": texts, "weight": rng.normal(size=rows).round(2)})
    return X, pd.Series(np.where(good, "good", "bad"), name="label")
