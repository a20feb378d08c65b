"""Made-up loan applications, drawn from a fixed seed."""

import numpy as np
import polars as pl

# The guides print what the commands make of these tables, so their sizes and order are fixed.
_LABELLED_ROWS = {"credit": 200, "test": 1000, "more": 4000, "fresh": 4000}
_UNLABELLED_ROWS = 50
_ROWS_PER_MONTH = 1200
_IS_DOWNTURN = {"may": False, "june": True, "july": True}
_MISSING_INCOMES = 0.03  # a share of the rows, so that the guides meet missing values


def sample_tables() -> dict[str, pl.DataFrame]:
    """Return the sample's tables by file name.

    A month's labels are in a file of their own, as if they came later.
    """
    rng = np.random.default_rng(0)
    tables = {}
    for name, n_rows in _LABELLED_ROWS.items():
        tables[f"{name}.csv"] = _applications(name, n_rows, rng)
    tables["new.csv"] = _applications("new", _UNLABELLED_ROWS, rng).drop("label")
    for month, downturn in _IS_DOWNTURN.items():
        rows = _applications(month, _ROWS_PER_MONTH, rng, downturn)
        tables[f"{month}.csv"] = rows.drop("label")
        tables[f"{month}-outcomes.csv"] = rows.select("number", "label")
    return tables


def _applications(
    prefix: str, n_rows: int, rng: np.random.Generator, downturn: bool = False
) -> pl.DataFrame:
    """Draw labelled applications, numbered "PREFIX-1" onwards. The coefficients are made up.

    Income is in thousands, and debt is a share of it. An application is good if its score, with a
    little noise, is positive.

    Risk rises and falls with age, which 200 rows do not show well, so an ensemble that
    is trained on more has something to add. In the downturn debts rise and home owners default.
    """
    age = rng.integers(21, 71, n_rows)
    income = rng.lognormal(3.7, 0.4, n_rows).round(1)
    extra_debt = 0.2 if downturn else 0.0
    debt = (rng.beta(3, 5, n_rows) + extra_debt).round(2)
    home = rng.choice(["rent", "own", "other"], n_rows, p=[0.5, 0.4, 0.1])
    score = 1.5 + 4 * np.log(income / 40) - 12 * (debt - 0.4) + 3 * np.sin(age / 3)
    score[home == "own"] += -6 if downturn else 1.5
    return pl.DataFrame(
        {
            "number": [f"{prefix}-{row + 1}" for row in range(n_rows)],
            "age": age,
            "income": np.where(rng.random(n_rows) < _MISSING_INCOMES, np.nan, income),
            "debt": debt,
            "home": home,
            "label": np.where(score + rng.logistic(0, 0.15, n_rows) > 0, "good", "bad"),
        }
    ).fill_nan(None)
