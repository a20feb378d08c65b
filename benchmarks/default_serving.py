"""The default model over HTTP against CatBoost behind FastAPI: one worker, one row a request."""

import sys
import tempfile
import warnings
from pathlib import Path

from catboost import CatBoostClassifier

from benchmarks.load import demur_server, rates_in_turns, running
from benchmarks.protocol import data_folder, folds, geometric_mean, print_row
from benchmarks.serving import PEER
from benchmarks.tables import catboost
from demur import DependenceWarning, ICMClassifier
from tests.processes import free_port
from tests.samples import records


def one_row_bodies(frame):
    return [{"rows": [row]} for row in records(frame)]


def compare(folder, X, y, X_test):
    ICMClassifier(random_state=0).fit(X, y).save(folder / "model.demur")
    peer, _, filled = catboost(CatBoostClassifier, X, y, X_test)
    peer.save_model(folder / "model.cbm")
    port, app = free_port(), "benchmarks.peers.catboost_app:app"
    command = [sys.executable, "-m", "uvicorn", app, "--port", port, "--log-level", "warning"]
    variables = {"CATBOOST_FILE": folder / "model.cbm", **PEER}
    with (
        demur_server(folder, folder / "model.demur") as ours,
        running(command, port, "/openapi.json", **variables) as theirs,
    ):
        loads = [
            (f"{ours}/v1/models/model/predict", one_row_bodies(X_test)),
            (f"{theirs}/predict", one_row_bodies(filled)),
        ]
        return rates_in_turns(folder, loads, connections=32)


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    print_row("set", "requests a second", "CatBoost's", "ratio")
    ratios = []
    for path in sorted(data_folder().glob("tabular/*.csv")):
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = compare(Path(folder), *next(folds(path))[:3])
        ratios.append(ours / theirs)
        print_row(path.stem, round(ours), round(theirs), ratios[-1])
    print_row("all", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    main()
