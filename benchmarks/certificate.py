"""How often a certificate is broken, over many draws of calibration rows from a known source."""

import numpy as np
from scipy.special import softmax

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


def main():
    rng = np.random.default_rng(0)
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


if __name__ == "__main__":
    main()
