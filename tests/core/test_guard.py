"""What the guard looks at, and its two ways in."""

from dataclasses import replace

import numpy as np
import pytest

from demur.core.data.encoding import encode
from demur.core.datasets.training_set import training_set
from demur.core.errors import ModelFileError
from demur.core.formats.earlier_guard import SingleTraceTraits
from demur.core.guard.features import TableCells
from demur.core.guard.fitting import guard_for_rows, guard_for_training_set


def table():
    rng = np.random.default_rng(0)
    rows = [
        {"weight": rng.uniform(50, 90), "height": rng.uniform(1.5, 2), "ward": "ab"[row % 2]}
        for row in range(200)
    ]
    return training_set(rows, rng.integers(2, size=len(rows)))


def test_both_ways_in_blame_a_wrong_unit_and_close_a_settled_column():
    data = table()
    fitted, unfamiliar = guard_for_training_set(data, np.random.default_rng(0))
    assert unfamiliar.mean() < 0.02
    rows = [{"weight": 70, "height": height, "ward": "a"} for height in (1.8, 180)]
    cells = encode(data.schema, rows).cells
    for guard in (fitted, guard_for_rows(data.schema, data.cells)):
        guard.check(data.schema)
        assert guard.inspect(cells).tolist() == [False, True]
        assert guard.blame(data.schema, cells[1]) == ["height"]
        assert guard.closed == (data.schema.names.index("ward"),)


def test_a_guard_is_refused_if_its_features_are_for_another_kind_of_row():
    data = table()
    guard = guard_for_rows(data.schema, data.cells)
    with pytest.raises(ModelFileError, match="must suit the schema"):
        replace(guard, features=SingleTraceTraits()).check(data.schema)
    with pytest.raises(ModelFileError, match="must suit the schema"):
        TableCells().check(replace(data.schema, signal=True))
