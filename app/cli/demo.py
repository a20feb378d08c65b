"""The demonstration: Fisher's irises, as scikit-learn bundles them, under two policies."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_iris

from demur.app.cli.summary import print_summary, train_with_progress
from demur.app.registry.keys import admin_key_file
from demur.app.settings import Settings
from demur.core.calibration.dials import Dials
from demur.core.datasets.training_set import training_set
from demur.core.formats.model_file import load
from demur.core.training.plan import Plan

_COLUMNS = ("sepal_length", "sepal_width", "petal_length", "petal_width")
_PLANS = {
    "iris": Plan(seed=0, dials=Dials(reject_rate=0.1)),
    "iris-paper": Plan(seed=0, committee=False, dials=Dials(ensemble_reject_rate=0.2)),
}


def _flowers(held_out: bool) -> tuple[list[dict[str, float]], Any]:
    iris = load_iris()
    chosen = (np.arange(len(iris.target)) % 5 == 2) == held_out
    rows = [dict(zip(_COLUMNS, row, strict=True)) for row in iris.data[chosen].tolist()]
    return rows, iris.target_names[iris.target[chosen]]


def train(folder: Path) -> dict[str, Path]:
    """Files that are there already are kept, so a restart neither waits nor adds a version."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    files = {name: folder / f"{name}.demur" for name in _PLANS}
    for name, path in files.items():
        if not path.exists():
            model = train_with_progress(training_set(*_flowers(held_out=False)), _PLANS[name])
            model.save(path)
            if name == "iris":
                print_summary(model)
    return files


def instructions(url: str, settings: Settings, files: dict[str, Path]) -> str:
    """Two curl lines, with held-out flowers picked for what the models make of them."""
    rows, _ = _flowers(held_out=True)
    default, paper = (load(path).decide(rows) for path in files.values())
    doubt = default.probabilities.max(axis=1) - default.rejected
    harder = np.flatnonzero(~default.rejected & (default.winner == "committee"))[:1].tolist()
    contrast = [int(doubt.argmax()), *harder, int(doubt.argmin())]
    accepted = np.flatnonzero(~paper.rejected)
    winners = accepted[np.unique(paper.winner[accepted], return_index=True)[1]][:3]
    inside = os.environ.get("DEMUR_DEMO_EXEC", "")  # how to reach the file, if in a container
    stored = f"$({inside}cat {shlex.quote(str(admin_key_file(settings).resolve()))})"
    key = "$DEMUR_ADMIN_KEY" if settings.admin_key else stored

    def curl(name: str, picked: Any) -> str:
        body = shlex.quote(json.dumps({"rows": [rows[i] for i in picked]}))
        headers = f"-H \"Authorization: Bearer {key}\" -H 'Content-Type: application/json'"
        return f"curl -s {url}/v1/models/{name}/predict {headers} -d {body}"

    return (
        "\nFrom easy to hard. Look at the winner, and at the last one, which is referred:\n\n"
        f"{curl('iris', contrast)}\n"
        "\nUnder the paper's rule as printed, the winner changes from row to row:\n\n"
        f"{curl('iris-paper', winners)}\n"
    )
