"""The process that `validation` starts. It reads a trial, and prints a refusal or null as JSON."""

import json
import sys

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import AMOUNTS, Schema
from demur.core.ensembles.foreign import are_probabilities
from demur.core.ensembles.onnx.ensemble import Onnx, Voters
from demur.core.ensembles.onnx.validation import Trial
from demur.core.errors import DemurError, ModelFileError
from demur.core.records import from_bytes

_MEMORY = 4 << 30
_MADE_UP = 128


def probe(ensemble: Onnx, schema: Schema, cells: Floats) -> None:
    run, near = Voters(ensemble, schema), _made_up(schema, 0.3)
    rows = Rows(np.vstack([cells, near]))
    votes = run(rows)
    spoke = np.asarray(np.isfinite(votes).all(axis=(1, 2)))
    if not spoke[: len(cells)].any():
        raise ModelFileError(
            "It gives NaN or fails on ordinary rows. Check its weights and inputs."
        )
    if not ensemble.target.regression and not (sound := are_probabilities(votes[spoke])).all():
        bad = votes[spoke][~sound][0]
        shown = bad[np.argmin(are_probabilities(bad[:, None]))][:8].round(3).tolist()
        raise ModelFileError(
            f"Its scores are not probabilities: one row got {shown}. They must be at least 0 and "
            "sum to 1. End the graph with a Softmax, or export the probabilities."
        )
    some = np.flatnonzero(spoke)[:: max(1, spoke.sum() // 9)]
    alone = np.concatenate([run(rows[at : at + 1]) for at in some])
    scale = np.abs(votes[some]).max()
    if np.isclose(alone, votes[some], rtol=0, atol=1e-3 * scale).all(axis=(1, 2)).mean() < 0.75:
        raise ModelFileError(
            "Its answer for a row is random, or depends on the rows sent with it. Export it in "
            "inference mode."
        )
    far = _made_up(schema, 10)  # any answer will do; these are to reach more branches
    run(Rows(np.where(np.random.default_rng(0).random(far.shape) < 0.05, np.nan, far)))


def _made_up(schema: Schema, reach: float) -> Floats:
    """Rows around the typical one, with any categories."""
    rng = np.random.default_rng(0)
    cells = np.tile(schema.typical, (_MADE_UP, 1))
    amounts = np.isin(schema.kinds, AMOUNTS)
    numbers = schema.typical[amounts]
    steps = rng.normal(0, reach, (_MADE_UP, len(numbers))) * (np.abs(numbers) + 1)
    cells[:, amounts] += np.where(numbers % 1 == 0, steps.round(), steps)
    for j, vocabulary in schema.vocabularies.items():
        cells[:, j] = rng.integers(max(1, len(vocabulary.exact)), size=_MADE_UP)
    return cells


def _refusal(trial: Trial) -> dict[str, str] | None:
    for name, ensemble in trial.ensembles.items():
        try:
            probe(ensemble, trial.schema, np.where(trial.missing, np.nan, trial.cells))
        except DemurError as error:
            return {"code": error.code, "error": f"The ensemble {name!r} is refused. {error}"}
    return None


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        allowed = resource.getrlimit(resource.RLIMIT_DATA)[1]
        limit = _MEMORY if allowed == resource.RLIM_INFINITY else min(_MEMORY, allowed)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps(_refusal(from_bytes(sys.stdin.buffer.read(), Trial))))
