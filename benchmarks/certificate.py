"""How often a certificate is broken, over many draws of calibration rows from a known source."""

import numpy as np
from scipy.special import expit, softmax

from benchmarks.protocol import print_row
from demur import ICMClassifier
from demur.core.errors import CertificateError

DRAWS = 200


def draw(rows, classes, rng):
    """Rows, labels, and each row's true class probabilities."""
    X = rng.normal(size=(rows, 6))
    scores = 2.5 * X[:, :classes] + np.sin(2 * X[:, [5]]) * np.arange(classes)
    truth = softmax(scores, axis=1)
    return X, (truth.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1), truth


def errors(rng):
    print_row(
        "classes", "max_error", "rows", "certified", "broken", "mean coverage", "mean true error"
    )
    for classes, max_error, rows in ((2, 0.05, 1000), (2, 0.1, 300), (4, 0.1, 1000)):
        model = ICMClassifier(random_state=0).fit(*draw(1500, classes, rng)[:2]).model_
        X, _, truth = draw(100_000, classes, rng)
        outcomes, known = [], {}
        for _ in range(DRAWS):
            try:
                certified = model.calibrate(*draw(rows, classes, rng)[:2], max_error=max_error)
            except CertificateError:
                continue
            if certified.reject_rate not in known:
                decision = certified.decide(X)
                risk = 1 - truth[np.arange(len(X)), decision.label]
                known[certified.reject_rate] = (
                    1 - decision.rejected.mean(),
                    risk[~decision.rejected].mean(),
                )
            outcomes.append(known[certified.reject_rate])
        coverage, risk = np.array(outcomes).T
        print_row(
            classes,
            max_error,
            rows,
            len(risk),
            (risk > max_error).sum(),
            coverage.mean(),
            risk.mean(),
        )


def draw_rare(rows, rng, size=1):
    """About 6% of class 1, in groups of `size` near copies, and each row's chance of it."""
    X = rng.normal(size=(rows // size, 6))
    truth = expit(1.5 * X[:, 0] + 0.8 * np.abs(X[:, 1]) - 4.3)
    y = (rng.random(len(X)) < truth).astype(int)
    return X.repeat(size, 0) + 0.03 * rng.normal(size=(rows, 6)), y.repeat(size), truth.repeat(size)


def misses(rng):
    model = ICMClassifier(random_state=0).fit(*draw_rare(3000, rng)[:2]).model_
    X, _, truth = draw_rare(100_000, rng)
    print_row(
        *("max_miss", "reject_rate", "rows", "copies of each", "certified", "broken"),
        *("mean true miss rate", "most referred"),
    )
    for most, budget, rows, size in (
        (0.2, None, 1000, 1),
        (0.1, 0.15, 3000, 1),
        (0.2, 0.1, 3000, 3),
    ):
        outcomes, known = [], {}
        for _ in range(DRAWS):
            given = draw_rare(rows, rng, size)[:2]
            try:
                certified = model.calibrate(*given, max_miss={1: most}, reject_rate=budget)
            except CertificateError:
                continue
            if (policy := certified.policy.digest) not in known:
                decision = certified.decide(X)
                missed = truth[~decision.rejected & (decision.label == 0)].sum() / truth.sum()
                known[policy] = missed, decision.rejected.mean()
            outcomes.append(known[policy])
        missed, referred = np.array(outcomes).T
        broken = (missed > most).sum()
        print_row(most, budget, rows, size, len(missed), broken, missed.mean(), referred.max())


def ranges(rng):
    """How often the 95% range of a model trained on few rows holds its true figure."""
    print_row("training rows", "accepted error", "reject rate")
    for rows in (50, 200):
        held = []
        for _ in range(DRAWS // 2):
            model = ICMClassifier(random_state=0).fit(*draw(rows, 2, rng)[:2]).model_
            found = model.evaluate(*draw(4000, 2, rng)[:2])
            names = ("accepted_error", "reject_rate")
            ends = [model.quality.ranges[name] for name in names]
            held.append(
                [a <= getattr(found, n) <= b for n, (a, b) in zip(names, ends, strict=True)]
            )
        print_row(rows, *np.mean(held, axis=0))


if __name__ == "__main__":
    for part in (errors, misses, ranges):
        part(np.random.default_rng(0))
