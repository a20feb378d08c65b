"""Default models through every interface, and start-up times. All must give the same decisions."""

import io
import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx
import pandas as pd

from benchmarks.load import HEADERS, demur_server, median_time
from benchmarks.protocol import data_folder, print_row, read, text_columns
from demur import ICMClassifier
from tests.processes import DEMUR

SETS = {
    "narrow": "tabular/vehicle.csv",
    "text": "tabular/credit.csv",
    "wide": "tabular/pd_speech.csv",
    "signal": "signals/OSULeaf_train.csv",
}


def demur(*arguments, **variables):
    command = [*DEMUR, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, check=True
    ).stdout


def tensors(X):
    """As tritonclient sends them: a binary matrix, or with text one binary input a column."""
    texts, inputs, blobs = text_columns(X), [], []
    for name, part in X.items() if texts else [("rows", X)]:
        if name in texts:
            blob = b"".join(len(t).to_bytes(4, "little") + t.encode() for t in part.fillna(""))
        else:
            blob = part.to_numpy(float).tobytes()
        shape, kind = [len(X), part.size // len(X)], "BYTES" if name in texts else "FP64"
        inputs.append(
            {
                "name": name,
                "shape": shape,
                "datatype": kind,
                "parameters": {"binary_data_size": len(blob)},
            }
        )
        blobs.append(blob)
    header = json.dumps({"inputs": inputs}).encode()
    return {
        "content": b"".join([header, *blobs]),
        "headers": {"Inference-Header-Content-Length": str(len(header))},
    }


def interfaces(folder, client, name, model, X):
    """For each, a call, and how to find the CONFs in what it returns."""
    X.to_csv(folder / "rows.csv", index=False)
    predict = partial(client.post, f"/v1/models/{name}/predict")
    as_json = f'{{"rows": {X.to_json(orient="values", double_precision=15)}}}'.encode()
    as_csv = {
        "content": (folder / "rows.csv").read_bytes(),
        "headers": {"Content-Type": "text/csv"},
    }

    def confs(reply):
        return [one["conf"] for one in reply.raise_for_status().json()["predictions"]]

    return [
        (partial(model.decide, X), lambda decision: decision.conf),
        (
            partial(demur, "predict", folder / f"{name}.demur", folder / "rows.csv"),
            lambda out: pd.read_csv(io.BytesIO(out)).conf,
        ),
        (partial(predict, content=as_json), confs),
        (partial(predict, **as_csv), confs),
        (
            partial(client.post, f"/v2/models/{name}/infer", **tensors(X)),
            lambda reply: reply.json()["outputs"][3]["data"],
        ),
    ]


def start_up(folder, data):
    train = partial(
        demur, "train", data / SETS["narrow"], "--target", "label", "-o", folder / "new.demur"
    )
    print_row("start-up", "seconds")
    print_row("demur --help", median_time(partial(demur, "--help")))
    start = time.perf_counter()
    train(NUMBA_CACHE_DIR=str(folder / "empty"))
    print_row("the first train after installing", time.perf_counter() - start)
    print_row("a later train", median_time(train))
    start = time.perf_counter()
    with demur_server(folder / "fresh", folder / "new.demur"):
        print_row("serve, until ready", time.perf_counter() - start)


def main(folder):
    data, trained = data_folder(), {}
    for name, path in SETS.items():
        X, y = read(data / path)
        trained[name] = X, ICMClassifier(signal=name == "signal", random_state=0).fit(X, y)
        trained[name][1].save(folder / f"{name}.demur")
    print_row("model", "rows", "Python ms", "command line ms", "JSON ms", "CSV ms", "protocol ms")
    os.environ["DEMUR_MAX_BODY_MB"] = "256"
    with demur_server(folder, *folder.glob("*.demur")) as url:
        client = httpx.Client(base_url=url, headers=HEADERS, timeout=120)
        for name, (X, model) in trained.items():
            for count in (1, 100, 10_000):
                sample, times = X.sample(count, replace=True, random_state=0), []
                for call, confs in interfaces(folder, client, name, model, sample):
                    assert abs(confs(call()) / model.decide(sample).conf - 1).max() < 1e-3
                    times.append(float(f"{1e3 * median_time(call, 0.3):.2g}"))
                print_row(f"{name}, {X.shape[1]} columns", count, *(f"{t:,g}" for t in times))
    start_up(folder, data)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
