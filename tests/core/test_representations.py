"""The shortcuts in representations and programs, each against the long way round."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from demur.core.data.inference import infer_schema
from demur.core.data.table import as_table
from demur.core.ensembles.base import Batch
from demur.core.ensembles.predictors import Network, fold_projection
from demur.core.ensembles.program import Source
from demur.core.ensembles.transforms import Affine
from demur.core.ensembles.views import View
from demur.core.representations.base import Represented
from demur.core.representations.projections import row_span
from demur.core.representations.supervised import _mean_by_category
from demur.core.representations.tabular import _manhattan_ramps


def normal(*shape, seed=0):
    """Return float32 draws from a standard normal distribution."""
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_a_folded_model_equals_the_projection_followed_by_the_model():
    x = normal(20, 7)
    projection = Affine(normal(7, 5, seed=1), normal(5, seed=2))
    models = [Network.linear(normal(5, 3, seed=k), normal(3, seed=10 + k)) for k in range(4)]
    for model, folded in zip(models, fold_projection(projection, models), strict=True):
        assert folded.apply(x) == pytest.approx(model.apply(projection.apply(x)), abs=1e-4)


def test_rotating_wide_rows_onto_their_span_keeps_their_distances():
    x = normal(12, 80)
    rotated = row_span(Represented(np.empty((12, 0)), x, steps=()))
    assert rotated.features.shape == (12, 11)
    assert pdist(rotated.features) == pytest.approx(pdist(x), rel=1e-4)
    assert rotated.steps[-1].apply(x) == pytest.approx(rotated.features, abs=1e-3)


def test_squared_distances_between_ramps_are_nearly_manhattan_distances():
    x = normal(30, 6)
    squared = pdist(_manhattan_ramps(x).apply(x), "sqeuclidean")
    shortfall = pdist(x, "cityblock") - squared
    # Only the two ramps that a feature's values lie on fall short, each by a quarter of its width.
    ramp_widths = np.ptp(x, axis=0) / 16
    assert shortfall.min() > -1e-4
    assert shortfall.max() < ramp_widths.sum() / 2 + 1e-3


def test_a_training_rows_target_encoding_ignores_its_own_outcome():
    rng = np.random.default_rng(0)
    cells = rng.integers(4, size=60).astype(float)
    cells[1:3] = np.nan, -1
    outcome = rng.normal(size=60)
    weights = np.ones(60)
    folds = np.arange(60) % 5
    table, encodings = _mean_by_category(cells, 4, outcome, weights, folds)
    outcome[0] += 100
    changed_table, changed_encodings = _mean_by_category(cells, 4, outcome, weights, folds)
    assert changed_table[int(cells[0])] > table[int(cells[0])] + 1
    assert changed_encodings[0] == pytest.approx(encodings[0])
    assert encodings[1:3].tolist() == [0, 0]


class DoublingView(View):
    """A shared view that doubles the cells, and notes how many rows it gets in each call."""

    digest = "doubling"

    def __init__(self):
        self.row_counts = []

    def check(self, columns):
        pass

    def cost(self, columns):
        return 0

    def width(self, columns):
        return columns

    def apply(self, cells):
        self.row_counts.append(len(cells))
        return 2 * cells


def test_a_shared_view_is_computed_again_only_if_a_row_is_new_to_it():
    schema, rows = infer_schema(as_table(normal(6, 2)))
    view = DoublingView()
    source = Source(schema, schema, view)
    batch = Batch(rows, np.empty((6, 1, 1)), np.empty((6, 1)), np.empty((6, 0), np.float32), {})
    for positions in ([0, 2, 3], [2, 3], [3, 5]):
        cells = source.read_once(batch, np.array(positions))
        assert np.array_equal(cells, 2 * rows.cells[positions])
    assert view.row_counts == [3, 2]
