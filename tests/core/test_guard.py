"""What the guard looks at, and its two ways in."""

from dataclasses import replace

import numpy as np
import pytest

from demur.core.data.encoding import encode
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import TrainingSet, training_set
from demur.core.errors import ModelFileError
from demur.core.formats.earlier_guard import SingleTraceTraits
from demur.core.guard.false_alarms import FALSE_ALARM_RATE
from demur.core.guard.features import TableCells
from demur.core.guard.fitting import guard_for_training_set
from demur.core.tasks import Regression
from tests.files.recordings import event_traces


def guard_for_rows(schema, cells):
    """Fit a guard to independent rows whose outcomes are noise."""
    rng, groups = np.random.default_rng(0), np.arange(len(cells))
    target, y = Regression.infer(rng.normal(size=len(cells)), len(cells))
    data = TrainingSet(schema, target, cells, y, np.ones(len(y), np.float32), groups, groups)
    return guard_for_training_set(data, rng).guard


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


def test_margins_widen_until_few_held_out_rows_are_unfamiliar():
    """Each shop has a column of its own in which it is five times any other."""
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, size=(300, 60))
    shop = np.arange(300) // 5
    X[np.arange(300), shop] *= np.where(shop < 10, 5, 1)
    data = training_set(X, rng.integers(2, size=300), hints=SplitOptions(groups=shop))
    guard, unfamiliar = guard_for_training_set(data, rng)
    assert unfamiliar.mean() <= FALSE_ALARM_RATE
    new_shops = rng.uniform(1, 2, size=(50, 60))
    new_shops[np.arange(50), np.arange(10, 60)] *= 5
    assert guard.inspect(new_shops).mean() <= 0.04
    assert guard.inspect(new_shops * 1000).all()


def test_a_dead_sensor_among_the_traces_neither_raises_alarms_nor_lets_noise_pass():
    rng = np.random.default_rng(0)

    def traces(count):
        events = np.array([event_traces(rng, "quake", 20, 2)[0] for _ in range(count)])
        events[::10] = rng.normal(size=events[::10].shape) / 100
        return events

    data = training_set(traces(300), np.arange(300) % 2, signal=True)
    guard, unfamiliar = guard_for_training_set(data, rng)
    assert unfamiliar.mean() <= FALSE_ALARM_RATE
    assert guard.inspect(traces(300)).mean() <= 3 * FALSE_ALARM_RATE  # it was set on 6 rows
    assert guard.inspect(rng.normal(size=(100, 400))).mean() > 0.8


def test_a_guard_is_refused_if_its_features_are_for_another_kind_of_row():
    data = table()
    guard = guard_for_rows(data.schema, data.cells)
    with pytest.raises(ModelFileError, match="must suit the schema"):
        replace(guard, features=SingleTraceTraits()).check(data.schema)
    with pytest.raises(ModelFileError, match="must suit the schema"):
        TableCells().check(replace(data.schema, signal=True))
