"""Texts a second over HTTP on Banking77, against FastAPI encoding every text. One worker each."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.load import demur_server, running, wrk
from benchmarks.peers.encoder import FULL, QUANTISED, MiniLM
from benchmarks.protocol import data_folder, print_row
from benchmarks.serving import PEER
from benchmarks.text import few_of_each, router
from demur import DependenceWarning
from tests.processes import free_port

ROWS_A_REQUEST = (1, 32)


def rates(folder, url, texts):
    """Texts a second for each size of request. Eight connections send the test texts in turn."""
    by_size = []
    for size in ROWS_A_REQUEST:
        starts = range(0, len(texts) - size + 1, size)
        bodies = [{"rows": [{"text": text} for text in texts[k : k + size]]} for k in starts]
        wrk(folder, url, bodies, 8, 1)
        by_size.append(size * wrk(folder, url, bodies, 8, 6)[0])
    return by_size


def peer_rates(folder, graph, texts):
    port, app = free_port(), "benchmarks.peers.encoder_app:app"
    command = [sys.executable, "-m", "uvicorn", app, "--port", port, "--log-level", "warning"]
    variables = {"ENCODER_GRAPH": graph, "LOGISTIC_FILE": folder / "logistic.npz", **PEER}
    with running(command, port, "/openapi.json", **variables) as url:
        return rates(folder, f"{url}/predict", texts)


def compare(folder, train, texts):
    peer = LogisticRegression(C=30, max_iter=300).fit(MiniLM()(train.text.tolist()), train.label)
    np.savez(folder / "logistic.npz", coef=peer.coef_, bias=peer.intercept_)
    router(train).save(folder / "model.demur")
    with demur_server(folder, folder / "model.demur") as url:
        ours = rates(folder, f"{url}/v1/models/model/predict", texts)
    theirs = [peer_rates(folder, graph, texts) for graph in (FULL, QUANTISED)]
    print_row("texts a request", "demur", "FastAPI", "ratio", "with the quantised graph", "ratio")
    for size, own, full, quantised in zip(ROWS_A_REQUEST, ours, *theirs, strict=True):
        print_row(size, round(own), round(full), own / full, round(quantised), own / quantised)


def main():
    warnings.simplefilter("ignore", DependenceWarning)
    train, test = (
        pd.read_csv(data_folder() / f"text/banking77_{part}.csv") for part in ("train", "test")
    )
    texts = test.text.sample(frac=1, random_state=0).tolist()
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), few_of_each(train, seed=0), texts)


if __name__ == "__main__":
    main()
