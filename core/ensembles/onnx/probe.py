"""The process in which `validation` tries ONNX ensembles, so that a crash harms nothing else."""

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.foreign import are_probabilities
from demur.core.ensembles.onnx.ensemble import Onnx, Voters
from demur.core.ensembles.onnx.validation import Trial, serve_probe
from demur.core.errors import DemurError, MismatchError, ModelFileError
from demur.core.tasks import Classification

_MADE_UP_ROWS = 128  # enough to meet many categories and branches, and still quick
_NEAR_SPREAD = 0.3  # rows this close to the typical one are ordinary, and must get sound answers
_FAR_SPREAD = 10  # rows this far out reach branches that ordinary rows do not
_FAR_MISSING_SHARE = 0.05  # of the far rows' cells, to reach the branches for missing values
_SHOWN_SCORES = 8  # more would drown the message that shows them
_RESCORED_ROWS = 9  # about so many rows are scored again, since each takes a run to itself
_ROUNDING = 1e-3  # as a share of the largest vote; float32 sums vary with the size of the batch
_LEAST_REPEATED_SHARE = 0.75  # rounding can put the odd row on the other side of a tree's cut


def probe(ensemble: Onnx, schema: Schema, cells: Floats) -> None:
    """Run an ensemble on `cells` [rows, columns] and on made-up rows, and raise if it misbehaves.

    It must answer some of the real rows, give probabilities if it classifies, and give a row the
    same answer alone as in a batch.
    """
    voters = Voters(ensemble, schema)
    rows = Rows(np.vstack([cells, _made_up_cells(schema, _NEAR_SPREAD)]))
    votes = voters(rows)
    answered = np.asarray(np.isfinite(votes).all(axis=(1, 2)))
    if not answered[: len(cells)].any():
        raise ModelFileError(
            "It gives NaN or fails on ordinary rows. Check its weights and inputs."
        )
    if isinstance(ensemble.target, Classification):
        _check_probabilities(votes[answered])
    _check_repeatable(voters, rows, votes, answered)

    # Any answer to these rows will do. They only have to leave the process alive.
    far_cells = _made_up_cells(schema, _FAR_SPREAD)
    missing = np.random.default_rng(0).random(far_cells.shape) < _FAR_MISSING_SHARE
    voters(Rows(np.where(missing, np.nan, far_cells)))


def _check_probabilities(votes: Floats) -> None:
    """Refuse `votes` [rows, members, classes] that are not probabilities, and show the first."""
    valid_rows = are_probabilities(votes)
    if valid_rows.all():
        return
    bad_row = votes[~valid_rows][0]
    valid_members = are_probabilities(bad_row[:, None])
    shown = bad_row[~valid_members][0, :_SHOWN_SCORES].round(3).tolist()
    raise ModelFileError(
        f"Its scores are not probabilities: one row got {shown}. They must be at least 0 and "
        "sum to 1. End the graph with a Softmax, or export the probabilities."
    )


def _check_repeatable(voters: Voters, rows: Rows, votes: Floats, answered: Flags) -> None:
    """Score a few of the answered rows alone, and refuse if they get other `votes` than before."""
    step = max(1, answered.sum() // _RESCORED_ROWS)
    sampled = np.flatnonzero(answered)[::step]
    votes_alone = np.concatenate([voters(rows[row : row + 1]) for row in sampled])
    tolerance = _ROUNDING * np.abs(votes[sampled]).max()
    repeated = np.isclose(votes_alone, votes[sampled], rtol=0, atol=tolerance).all(axis=(1, 2))
    if repeated.mean() < _LEAST_REPEATED_SHARE:
        raise ModelFileError(
            "Its answer for a row is random, or depends on the rows sent with it. Export it in "
            "inference mode."
        )


def _made_up_cells(schema: Schema, spread: float) -> Floats:
    """Return random cells [rows, columns] around the schema's typical row, with any categories.

    A number moves by `spread` times its size, as a standard deviation. A whole one stays whole.
    """
    rng = np.random.default_rng(0)
    cells = np.tile(schema.typical, (_MADE_UP_ROWS, 1))
    is_number = schema.mask(lambda kind: kind.is_plain_number)
    typical = schema.typical[is_number]
    steps = rng.normal(0, spread, (_MADE_UP_ROWS, len(typical))) * (np.abs(typical) + 1)
    cells[:, is_number] += np.where(typical % 1 == 0, steps.round(), steps)
    for column, vocabulary in schema.vocabularies.items():
        cells[:, column] = rng.integers(max(1, len(vocabulary.exact)), size=_MADE_UP_ROWS)
    return cells


def _probe_all(trial: Trial) -> None:
    """Probe each ensemble of a trial, and raise the first one's error with its name."""
    for name, ensemble in trial.ensembles.items():
        try:
            probe(ensemble, trial.schema, np.where(trial.missing, np.nan, trial.cells))
        except DemurError as error:
            refusal = MismatchError if isinstance(error, MismatchError) else ModelFileError
            raise refusal(f"The ensemble {name!r} is refused. {error}") from error


if __name__ == "__main__":
    serve_probe(Trial, _probe_all)
