"""Training speed: the same networks, steps, batches and optimiser in demur, JAX, PyTorch and
scikit-learn. Compilation is left out on every side; demur's time is all of `fit`.
"""

import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.ensemble import BaggingClassifier
from sklearn.neural_network import MLPClassifier

from benchmarks.protocol import print_row
from demur import EnsembleClassifier

ROWS, EPOCHS, RATE = 1024, 60, 0.003
CASES = ((150, 60, 32, 2, 32), (60, 200, 64, 5, 64))  # networks, inputs, hidden, classes, batch


def problem(inputs, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS + 4000, inputs)).astype(np.float32)
    scores = X @ rng.normal(size=(inputs, classes)) / inputs**0.5
    y = (scores + 0.2 * rng.normal(size=scores.shape)).argmax(axis=1)
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


def start(nets, inputs, hidden, classes, batch):
    """Initial weights, and each step's rows [steps, nets, batch] from each net's replica."""
    rng = np.random.default_rng(0)
    shapes = [
        (inputs, hidden, inputs),
        (1, hidden, inputs),
        (hidden, classes, hidden),
        (1, classes, hidden),
    ]
    weights = [
        (rng.uniform(-1, 1, (nets, a, b)) / fan**0.5).astype(np.float32) for a, b, fan in shapes
    ]
    replicas = rng.integers(ROWS, size=(nets, ROWS))
    order = np.hstack([rng.permuted(replicas, axis=1) for _ in range(EPOCHS)])
    return weights, np.ascontiguousarray(order.reshape(nets, -1, batch).swapaxes(0, 1))


def with_demur(case, X, y):
    nets, _, hidden, _, batch = case
    settings = {
        "noise": 0,
        "weight_decay": 0,
        "column_decay": 0,
        "learning_rate": 2 * RATE,
    }  # its peak
    model = EnsembleClassifier(
        "scaled", (hidden,), n_members=nets, epochs=EPOCHS, batch_size=batch, **settings
    )
    return lambda: model.fit(X, y).predict


def with_jax(case, X, y):
    weights, order = start(*case)
    X, y = jnp.asarray(X), jnp.asarray(y)

    def scores(w, x):
        return jax.nn.relu(x @ w[0] + w[1]) @ w[2] + w[3]

    def loss(w, rows):
        return -jnp.take_along_axis(jax.nn.log_softmax(scores(w, X[rows])), y[rows, None], 1).mean()

    def step(state, rows):
        w, mean, square, t = state
        slope = jax.vmap(jax.grad(loss))(w, rows)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slope)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, slope)
        size = RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        w = jax.tree.map(lambda p, m, s: p - size * m / (jnp.sqrt(s) + 1e-8), w, mean, square)
        return (w, mean, square, t + 1), None

    zeros = [np.zeros_like(w) for w in weights]
    train = jax.jit(lambda w, rows: jax.lax.scan(step, (w, zeros, zeros, 1.0), rows)[0][0])

    def fit():
        w = jax.block_until_ready(train(weights, order))
        return lambda x: np.asarray(jax.nn.softmax(scores(w, x)).mean(0).argmax(1))

    return fit


def with_torch(case, X, y):
    weights, order = start(*case)
    X, y, order = torch.tensor(X), torch.tensor(y), torch.tensor(order)
    torch.set_flush_denormal(True)

    def scores(w, x):
        return torch.baddbmm(w[3], torch.baddbmm(w[1], x, w[0]).relu(), w[2])

    def fit():
        w = [torch.tensor(one, requires_grad=True) for one in weights]
        optimiser = torch.optim.Adam(w, RATE, fused=True)
        for rows in order:
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(scores(w, X[rows]).transpose(1, 2), y[rows])
            (loss * len(rows)).backward()
            optimiser.step()
        return lambda x: (
            scores(w, torch.tensor(x).expand(len(w[0]), -1, -1))
            .softmax(2)
            .mean(0)
            .argmax(1)
            .numpy()
        )

    return fit


def with_sklearn(case, X, y):
    nets, _, hidden, _, batch = case
    net = MLPClassifier(
        (hidden,),
        alpha=0,
        batch_size=batch,
        learning_rate_init=RATE,
        max_iter=EPOCHS,
        n_iter_no_change=EPOCHS,
    )
    return lambda: BaggingClassifier(net, nets, n_jobs=-1).fit(X, y).predict


def main():
    warnings.simplefilter("ignore")
    print_row(
        "networks", "library", "seconds", "us per network per step", "accuracy", "time over demur's"
    )
    for case in CASES:
        nets, inputs, hidden, classes, batch = case
        X, y, X_test, y_test = problem(inputs, classes)
        ours = None
        for prepare in [with_demur, with_jax, with_torch] + [with_sklearn] * (case is CASES[0]):
            fit, seconds = prepare(case, X, y), []
            for _ in range(1 if prepare is with_sklearn else 3):
                began = time.perf_counter()
                predict = fit()
                seconds.append(time.perf_counter() - began)
            best, accuracy = min(seconds), np.mean(predict(X_test) == y_test)
            ours, per_step = ours or best, 1e6 * best / (nets * EPOCHS * ROWS / batch)
            name = f"{nets} of {inputs}-{hidden}-{classes}"
            print_row(name, prepare.__name__[5:], best, per_step, accuracy, best / ours)


if __name__ == "__main__":
    main()
