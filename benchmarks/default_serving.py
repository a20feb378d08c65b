"""The default model over HTTP against CatBoost behind FastAPI: one worker, one row a request."""

import sys
import tempfile
import warnings
from pathlib import Path

from catboost import CatBoostClassifier

from benchmarks.load import demur_server, running, wrk
from benchmarks.protocol import data_folder, folds, geometric_mean, print_row
from benchmarks.serving import PEER
from benchmarks.tables import catboost
from demur import DependenceWarning, ICMClassifier
from tests.processes import free_port
from tests.samples import records


def rate(folder, url, frame):
    """Requests a second on 32 connections, which send the test rows in turn."""
    bodies = [{"rows": [row]} for row in records(frame)]
    wrk(folder, url, bodies, 32, 1)
    return wrk(folder, url, bodies, 32, 3)[0]


def compare(folder, X, y, X_test):
    ICMClassifier(random_state=0).fit(X, y).save(folder / "model.demur")
    peer, _, filled = catboost(CatBoostClassifier, X, y, X_test)
    peer.save_model(folder / "model.cbm")
    with demur_server(folder, folder / "model.demur") as url:
        ours = rate(folder, f"{url}/v1/models/model/predict", X_test)
    port, app = free_port(), "benchmarks.peers.catboost_app:app"
    command = [sys.executable, "-m", "uvicorn", app, "--port", port, "--log-level", "warning"]
    with running(command, port, "/openapi.json", CATBOOST_FILE=folder / "model.cbm", **PEER) as url:
        return ours, rate(folder, f"{url}/predict", filled)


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
