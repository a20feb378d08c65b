"""The demonstration: Fisher's irises, as scikit-learn bundles them, under two policies."""

import json
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

from demur.app.cli.summary import print_summary, train_with_progress
from demur.app.registry.keys import admin_key_file
from demur.app.settings import Settings
from demur.core.arrays import Array
from demur.core.calibration.dials import Dials
from demur.core.datasets.training_set import training_set
from demur.core.formats.model_file import load
from demur.core.tasks.decision import Decision
from demur.core.training.plan import Plan

_COLUMNS = ("sepal_length", "sepal_width", "petal_length", "petal_width")
_PLANS = {
    "iris": Plan(seed=0, dials=Dials(reject_rate=0.1)),
    "iris-paper": Plan(seed=0, committee=False, dials=Dials(ensemble_reject_rate=0.2)),
}
_HOLD_OUT_EVERY = 5  # a fifth of the flowers is not trained on, so the examples are new rows
_MOST_EXAMPLES = 3  # in one request, so that its line and its reply stay readable


def train(folder: Path) -> dict[str, Path]:
    """Train the demonstration's models into `folder`, and return their files by model name.

    Files that are there already are kept, so a restart neither waits nor adds a version.
    """
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    files = {name: folder / f"{name}.demur" for name in _PLANS}
    for name, path in files.items():
        if path.exists():
            continue
        rows, species = _flowers(held_out=False)
        model = train_with_progress(training_set(rows, species), _PLANS[name])
        model.save(path)
        if name == "iris":
            print_summary(model)
    return files


def instructions(url: str, settings: Settings, files: dict[str, Path]) -> str:
    """Return two curl lines to try, with held-out flowers that show what each model does."""
    rows, _ = _flowers(held_out=True)
    easy_to_hard = _easy_to_hard(load(files["iris"]).decide(rows))
    different_winners = _different_winners(load(files["iris-paper"]).decide(rows))
    key = _admin_key_in_shell(settings)

    def curl(model_name: str, positions: Iterable[int]) -> str:
        """Return the command that asks a model about the flowers at these positions."""
        body = shlex.quote(json.dumps({"rows": [rows[position] for position in positions]}))
        headers = f"-H \"Authorization: Bearer {key}\" -H 'Content-Type: application/json'"
        return f"curl -s {url}/v1/models/{model_name}/predict {headers} -d {body}"

    return (
        "\nFrom easy to hard. Look at the winner, and at the last one, which is referred:\n\n"
        f"{curl('iris', easy_to_hard)}\n"
        "\nUnder the paper's rule as printed, the winner changes from row to row:\n\n"
        f"{curl('iris-paper', different_winners)}\n"
    )


def _flowers(held_out: bool) -> tuple[list[dict[str, float]], Array]:
    """Return the measurements and species of the held-out flowers, or of the training ones."""
    iris = load_iris()
    is_held_out = np.arange(len(iris.target)) % _HOLD_OUT_EVERY == 2
    chosen = is_held_out if held_out else ~is_held_out
    rows = [dict(zip(_COLUMNS, row, strict=True)) for row in iris.data[chosen].tolist()]
    return rows, iris.target_names[iris.target[chosen]]


def _easy_to_hard(decision: Decision) -> list[int]:
    """Return the surest row, the first that needed the committee (if any), and the least sure."""
    # Subtracting the flag puts every rejected row below every accepted one.
    sureness = decision.probabilities.max(axis=1) - decision.rejected
    by_committee = np.flatnonzero(~decision.rejected & (decision.winner == "committee"))
    return [int(sureness.argmax()), *by_committee[:1].tolist(), int(sureness.argmin())]


def _different_winners(decision: Decision) -> list[int]:
    """Return a few accepted rows, each of which a different ensemble won."""
    accepted = np.flatnonzero(~decision.rejected)
    _, first_wins = np.unique(decision.winner[accepted], return_index=True)
    return [int(row) for row in accepted[first_wins[:_MOST_EXAMPLES]]]


def _admin_key_in_shell(settings: Settings) -> str:
    """Return a shell expression that gives the admin key, so that the key is never printed."""
    if settings.admin_key:
        return "$DEMUR_ADMIN_KEY"
    exec_prefix = os.environ.get("DEMUR_DEMO_EXEC", "")  # reaches the file inside a container
    return f"$({exec_prefix}cat {shlex.quote(str(admin_key_file(settings).resolve()))})"
