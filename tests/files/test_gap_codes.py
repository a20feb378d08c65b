"""Numbers such as -9999 that stand for a missing value."""

import numpy as np
import pandas as pd
import pytest

from demur import DependenceWarning, ICMRegressor, load
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.app.cli.reading_summary import reading_lines
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.data.gap_codes import gap_codes_among
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError
from demur.core.tasks import Regression

rng = np.random.default_rng(0)
NORMAL = rng.normal(15, 8, 500).round(1)
SKEWED = rng.lognormal(5, 1, 500).round()
RATINGS = rng.integers(1, 6, 500).astype(float)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (NORMAL, [-200]),
        (NORMAL, [-9999, 999.9]),
        (NORMAL, [-999.25]),
        (NORMAL, [999, 9999]),
        (SKEWED, [-99]),
        (SKEWED, [99999]),
        (RATINGS, [-9, -8]),
        (RATINGS, [98, 99]),
    ],
)
def test_a_far_pile_is_a_code(values, codes):
    assert gap_codes_among(np.append(values, codes * 20)) == tuple(codes)


@pytest.mark.parametrize(
    "values",
    [
        np.append(NORMAL + 500, [0] * 100),
        np.append(NORMAL, [500] * 100),
        SKEWED.clip(max=999),
        NORMAL.clip(min=-1),
        np.append(NORMAL / 50, [-1] * 20),
        np.append(NORMAL, -200),
        np.log(np.append(SKEWED, [1e-6] * 50)),
        RATINGS - 3,
        np.sign(RATINGS - 2.5),
        rng.choice([9.99, 29.99, 49.99, 99.99], 500),
    ],
)
def test_a_pile_at_zero_or_at_a_cap_is_a_value(values):
    assert gap_codes_among(values) == ()


def air():
    table = pd.DataFrame({"heat": NORMAL[:120], "wind": SKEWED[:120], "ozone": 40 + NORMAL[:120]})
    table.loc[::6, "heat"] = -200.0
    table.loc[7, "wind"] = -200.0
    return table


def test_a_model_reads_its_codes_as_missing_in_every_form(tmp_path):
    X, y = air()[["heat", "wind"]], air().ozone
    with pytest.warns(DependenceWarning, match="In 'heat', 'wind', -200 is read as a missing"):
        ICMRegressor(n_members=2, independent=True).fit(X, y).model_.save(tmp_path / "m")
    schema = load(tmp_path / "m").schema
    matrix = np.ascontiguousarray(X)
    expected = np.where(matrix == -200, np.nan, matrix)
    uploaded = read_upload(X.to_csv(index=False).encode(), schema, 1000)
    for form in (X, matrix, matrix.tolist(), X.to_dict("records"), uploaded):
        np.testing.assert_equal(encode(schema, form).cells, expected)
    assert matrix.min() == -200
    with pytest.raises(InputError, match="target is -200 in 1 rows"):
        load(tmp_path / "m").evaluate(X, y.where(y.index > 0, -200))
    assert training_set(X, y > 50, hints=SplitOptions(inputs=("heat",))).cells.min() == -200


def test_a_code_in_the_target_is_asked_about(tmp_path):
    table = air()
    table.loc[:9, "ozone"] = -200.0
    X, y = table[["heat", "wind"]], table.ozone
    with pytest.raises(InputError, match=r"'ozone' is -200 in 10 rows.* use=\['ozone'\]"):
        training_set(X, y, task=Regression)
    assert training_set(X, y, task=Regression, hints=SplitOptions(inputs=("ozone",))).y[0] == -200

    path = tmp_path / "air.csv"
    table.to_csv(path, index=False)
    with pytest.raises(InputError, match="--missing=-200"):
        read_training_data(Inputs(path), ColumnChoices("ozone"))
    assert len(read_training_data(Inputs(path), ColumnChoices("ozone", use=("ozone",)))[0]) == 120
    inputs = Inputs(path, options=ReadOptions.of({"missing": "-200"}))
    data, _ = read_training_data(inputs, ColumnChoices("ozone"))
    assert len(data) == 110
    assert np.isnan(encode(data.schema, [[-200, -200]]).cells).all()
    assert "-200 is read as a missing value" in " ".join(reading_lines(data, {}, [], True))
