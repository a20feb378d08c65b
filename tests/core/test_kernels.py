"""Each kernel against plain NumPy in float64."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit, log_softmax

from demur.core.ensembles.predictors import Forest, Network
from demur.core.ensembles.transforms import Curves, Ramps, Similarities, SoftClip
from demur.core.formats.responses import Responses
from demur.core.kernels import network
from demur.core.kernels.chunk_scan import TILE
from demur.core.kernels.jit import exp, log
from demur.core.kernels.products import matmul, matmul_transposed
from demur.core.kernels.trees import NEVER
from demur.core.learners.base import Replica
from demur.core.learners.networks import initial_weights, workspace
from demur.core.learners.ridge import Ridge
from demur.core.learners.trees import Trees
from demur.core.tasks import Classification

ACTIVATIONS = {"relu": lambda z: np.maximum(z, 0), "tanh": np.tanh, "logistic": expit}


def normal(*shape, seed=0):
    """Return float32 standard normal values, which depend only on the shape and the seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def slow_scores(x, weights, sizes, activation):
    """Return a network's scores, by unpacking its flat weights a layer at a time."""
    rest = weights.astype(np.float64)
    for layer, (before, width) in enumerate(pairwise(sizes), 2):
        matrix, bias, rest = np.split(rest, [before * width, (before + 1) * width])
        if layer == len(sizes):
            return x @ matrix.reshape(width, before).T + bias
        x = ACTIVATIONS[activation](x @ matrix.reshape(before, width) + bias)
    raise AssertionError


@given(st.integers(1, 20), st.integers(1, 70), st.integers(1, 150), st.booleans())
def test_products_of_any_shape_match_and_stay_inside(rows, depth, columns, transposed):
    a, b, bias = normal(rows, depth), normal(depth, columns, seed=1), normal(columns)
    expected = a.astype(float) @ b + bias
    padded = np.full(rows * columns + 16, 7, np.float32)  # a stray store would change a last 7
    out = padded[:-16].reshape(rows, columns)
    matmul(np.asfortranarray(a) if transposed else a, b, bias, out, 0.0)
    assert np.allclose(out, np.maximum(expected, 0), atol=1e-4)
    matmul_transposed(a, np.ascontiguousarray(b.T), bias, out)
    assert np.allclose(out, expected, atol=1e-4)
    assert (padded[-16:] == 7).all()


def test_exp_is_good_to_float32():
    for x in np.linspace(-39, 0, 500, dtype=np.float32):
        assert exp(x) == pytest.approx(np.exp(float(x)), rel=4e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("sizes", [(5, 3), (7, 33, 2), (4, 70, 9, 5)])
def test_the_forward_pass_matches_numpy(activation, sizes):
    sizes, x = np.array(sizes, np.int32), normal(131, sizes[0])
    weights = 2 * initial_weights(sizes, np.random.default_rng(0))
    expected = slow_scores(x, weights, sizes, activation)
    assert np.allclose(Network(sizes, activation, weights).apply(x), expected, atol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", [network.LOG_LOSS, network.SQUARED, network.LOGISTIC_SQUARED])
@pytest.mark.parametrize("sizes", [(5, 3), (4, 18, 3), (3, 6, 5, 4, 3)])
def test_gradients_match_finite_differences(activation, loss, sizes):
    sizes, rng = np.array(sizes, np.int32), np.random.default_rng(1)
    x, weights = normal(11, sizes[0]), 2 * initial_weights(sizes, rng)
    targets = np.eye(3, dtype=np.float32)[rng.integers(3, size=11)]
    row_weights = rng.uniform(0.5, 2, 11).astype(np.float32)

    def objective(w):
        scores = slow_scores(x, w, sizes, activation)
        if loss == network.LOG_LOSS:
            return -row_weights @ (targets * log_softmax(scores, axis=1)).sum(axis=1)
        outputs = scores if loss == network.SQUARED else expit(scores)
        return row_weights @ np.square(outputs - targets).sum(axis=1)

    nudges = 1e-6 * np.eye(len(weights))
    expected = [(objective(weights + h) - objective(weights - h)) / 2e-6 for h in nudges]
    space, code = workspace(sizes, 11), network.ACTIVATIONS.index(activation)
    network.forward(x, weights, sizes, code, space.activity, space.scores)
    network.loss_slopes(space.scores, targets, row_weights, loss)
    network.backward(
        x, space.scores, weights, sizes, code, space.activity, space.scratch, space.gradient
    )
    assert np.allclose(space.gradient, expected, atol=2e-4, rtol=1e-4)


def test_the_transforms_match_their_formulas():
    x, knots, values = 2 * normal(70, 3), np.sort(normal(3, 6)), normal(3, 6, seed=2)
    curves = np.transpose([np.interp(x[:, j], knots[j], values[j]) for j in range(3)])
    assert np.allclose(Curves(knots, values).apply(x), curves, atol=1e-5)
    assert np.allclose(SoftClip().apply(x), x / np.sqrt(1 + (x / 3) ** 2))
    assert np.allclose(
        Ramps.select(np.array([2, 0]), np.array([2.0, -1])).apply(x), x[:, [2, 0]] * [2, -1]
    )
    landmarks = normal(21, 3)
    squared = cdist(x, landmarks, "sqeuclidean")
    assert np.allclose(
        Similarities(landmarks, 0.3, "gaussian").apply(x), np.exp(-0.3 * squared), atol=1e-5
    )
    laplace = np.exp(-0.3 * np.sqrt(squared + 1e-3))
    assert np.allclose(Similarities(landmarks, 0.3, "laplace").apply(x), laplace, atol=1e-5)


def boosted(trees, depth, least_rows=4):
    """Return a learner of boosted trees, which learns fast enough for a small test."""
    return Trees(trees, depth, tries=4, least_rows=least_rows, learning_rate=0.3, smoothing=1.0)


def replica_of(classes, rows=300):
    """Return a bootstrap replica whose class depends on a product of features, and its classes."""
    x, rng = normal(rows, 5), np.random.default_rng(0)
    y = np.digitize(x[:, 0] * x[:, 1], [0] if classes == 2 else [-0.3, 0.3])
    counts = np.bincount(rng.integers(rows, size=rows), minlength=rows)
    targets = np.eye(classes, dtype=np.float32)[y]
    target = Classification(None, tuple(range(classes)))
    return Replica(x, targets, np.ones(rows, np.float32), counts, target), y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "learner", [Trees(trees=8), boosted(trees=60, depth=4)], ids=["bagged", "boosted"]
)
def test_forests_learn_and_are_walked_rightly(classes, learner):
    replica, y = replica_of(classes)
    (forest,) = learner.fit(replica, np.random.default_rng(0))
    feature, child, leaf = forest.links

    def walk(row, node):
        while child[node] != node:
            node = child[node] + (row[feature[node]] > forest.threshold[node])
        return forest.leaves[leaf[node]]

    scores = forest.apply(replica.features)
    assert np.allclose(
        scores[:40],
        [sum(walk(r, n) for n in forest.roots) for r in replica.features[:40]],
        atol=1e-5,
    )
    is_correct = scores.argmax(axis=1) == y
    assert is_correct[replica.counts > 0].mean() > 0.98
    assert is_correct[replica.counts == 0].mean() > 0.7


@pytest.mark.parametrize("rows", [6, 300])
def test_ridge_matches_scikit_learn(rows):
    from sklearn.linear_model import Ridge as Reference

    replica, _ = replica_of(3, rows)
    x, targets = replica.features[replica.drawn], replica.targets[replica.drawn]
    expected = Reference(0.5 * x.var(axis=0).sum()).fit(x, targets).predict(replica.features)
    (step,) = Ridge(0.5).fit(replica, np.random.default_rng(0))
    assert np.allclose(step.apply(replica.features), expected, atol=1e-4)


def test_shares_of_filter_responses_match_a_direct_count():
    traces, taps, levels = normal(3, 40).astype(float), normal(2, 9), normal(2, 6)
    spans = np.array([[20, 2, 24], [88, 3, 40]], np.int32)
    expected = []
    for row in Responses.padded(traces):
        for k, (start, dilation, length) in enumerate(spans):
            response = [taps[k] @ row[start + t :: dilation][:9] for t in range(length)]
            expected += [np.mean(response > level) for level in levels[k]]
    assert np.allclose(Responses(taps, spans, levels).apply(traces).ravel(), expected)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    "learner",
    [
        Trees(trees=6),
        boosted(trees=20, depth=4),
        boosted(trees=9, depth=7, least_rows=2),
        Trees(trees=3, depth=0),
    ],
    ids=["deep", "one chunk a tree", "several chunks a tree", "only leaves"],
)
def test_scanning_a_forest_equals_walking_it_to_the_bit(classes, learner):
    replica, _ = replica_of(classes)
    (forest,) = learner.fit(replica, np.random.default_rng(0))
    rows = replica.features[:150]
    least_rows_to_scan = forest.pack(rows.shape[1]).ints[2][0]
    assert least_rows_to_scan < TILE  # or no tile would be scanned
    assert np.array_equal(forest.apply(rows), np.vstack([forest.apply(row[None]) for row in rows]))


@given(st.integers(0, 10_000))
def test_nodes_that_form_no_trees_are_walked_as_they_are(seed):
    rng = np.random.default_rng(seed)
    child = np.minimum(np.arange(40) + rng.integers(0, 4, 40), 38).astype(np.int32)
    threshold = np.where(child == np.arange(40), NEVER, rng.normal(size=40)).astype(np.float32)
    links = np.array([rng.integers(3, size=40), child, rng.integers(5, size=40)], np.int32)
    roots = np.sort(rng.integers(6, size=2, dtype=np.int32))
    forest = Forest(links, threshold, rng.normal(size=(5, 2)).astype(np.float32), roots, 12)
    forest.check(3, 3)
    rows = rng.normal(size=(64, 3)).astype(np.float32)
    assert np.array_equal(forest.apply(rows), np.vstack([forest.apply(row[None]) for row in rows]))


def test_log_is_good_to_eleven_places():
    values = 10 ** np.random.default_rng(0).uniform(-300, 100, 2000)
    assert np.allclose([*map(log, values)], np.log(values), rtol=0, atol=1e-11)
