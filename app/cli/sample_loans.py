"""Made-up loan applications, drawn from a fixed seed."""

import numpy as np
import polars as pl

_LABELLED = {"credit": 200, "test": 1000, "more": 4000, "fresh": 4000}
_MONTHS = {"may": False, "june": True, "july": True}  # whether the downturn has begun


def sample_tables() -> dict[str, pl.DataFrame]:
    """By file name. A month's labels are in a file of their own, as if they came later."""
    rng = np.random.default_rng(0)
    tables = {f"{name}.csv": _applications(name, rows, rng) for name, rows in _LABELLED.items()}
    tables["new.csv"] = _applications("new", 50, rng).drop("label")
    for month, downturn in _MONTHS.items():
        rows = _applications(month, 1200, rng, downturn)
        tables[f"{month}.csv"] = rows.drop("label")
        tables[f"{month}-outcomes.csv"] = rows.select("number", "label")
    return tables


def _applications(
    prefix: str, rows: int, rng: np.random.Generator, downturn: bool = False
) -> pl.DataFrame:
    """Income is in thousands, and debt is a share of it.

    Risk rises and falls with age, which 200 rows do not show well, so an ensemble that
    is trained on more has something to add. In the downturn debts rise and home owners default.
    """
    age = rng.integers(21, 71, rows)
    income = rng.lognormal(3.7, 0.4, rows).round(1)
    debt = (rng.beta(3, 5, rows) + 0.2 * downturn).round(2)
    home = rng.choice(["rent", "own", "other"], rows, p=[0.5, 0.4, 0.1])
    score = 1.5 + 4 * np.log(income / 40) - 12 * (debt - 0.4) + 3 * np.sin(age / 3)
    score += (home == "own") * (-6 if downturn else 1.5)
    return pl.DataFrame(
        {
            "number": [f"{prefix}-{row + 1}" for row in range(rows)],
            "age": age,
            "income": np.where(rng.random(rows) < 0.03, np.nan, income),
            "debt": debt,
            "home": home,
            "label": np.where(score + rng.logistic(0, 0.15, rows) > 0, "good", "bad"),
        }
    ).fill_nan(None)
