"""demur against other servers of the same 180 networks: one worker each, one after another.

The optional argument is the `mlserver` command, whose pins need an environment of its own.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from benchmarks.load import HEADERS, demur_server, finish_wrk, median_time, running, start_wrk, wrk
from benchmarks.peers import nets
from benchmarks.peers.export import export, rows
from benchmarks.protocol import print_row
from tests.processes import free_port

ROW = rows(1)
PLAIN = {"rows": ROW.tolist()}
TENSOR = {
    "inputs": [{"name": "x", "shape": list(ROW.shape), "datatype": "FP32", "data": ROW[0].tolist()}]
}
PEER = {
    "OPENBLAS_NUM_THREADS": 1,
    "PYTHONPATH": Path(__file__).parents[1],
}  # wrk has the other core


def in_pieces(runtime, x, size):
    return [runtime.run(None, {"x": x[at : at + size]}) for at in range(0, len(x), size)]


def in_process(model):
    """ONNX Runtime gets the best of two graphs and three batch sizes. Returns one row's graph."""
    print_row("rows", "threads", "decide ms", "ONNX Runtime ms", "ratio")
    for count, threads in ((1, 1), (1, 2), (1000, 1), (1000, 2), (100_000, 1), (100_000, 2)):
        X, times = rows(count), {}
        x, ours = X.astype(np.float32), median_time(partial(model.decide, X, n_jobs=threads))
        for graph in ("wide.onnx", "batched.onnx"):
            runtime, expected = nets.session(threads, graph), model.decide(X[:50])
            assert np.allclose(runtime.run(None, {"x": x[:50]})[1], expected.variance, atol=1e-5)
            for size in {min(count, size) for size in (32, 128, 1000)}:
                times[graph, size] = median_time(partial(in_pieces, runtime, x[:2000], size), 0.2)
        graph, size = min(times, key=times.get)
        theirs = median_time(partial(in_pieces, nets.session(threads, graph), x, size))
        print_row(count, threads, ours * 1e3, theirs * 1e3, theirs / ours)
        if (count, threads) == (1, 1):
            for_one_row = graph
    return for_one_row


def measure(folder, name, url, body, expected=None):
    reply = httpx.post(url, json=body, headers=HEADERS).raise_for_status().text
    assert expected is None or f"{expected:.6f}"[:6] in reply, reply
    wrk(folder, url, body, 32, 1)
    rate, _, tail = wrk(folder, url, body, 32)
    print_row(name, round(rate), tail, wrk(folder, url, body, 1, 3)[1])


def mlserver(folder, command, runtime, batch):
    port, home = free_port(), folder / f"{runtime}{batch}"
    home.mkdir()
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings = {
        "host": "127.0.0.1",
        "parallel_workers": 0,
        "debug": False,
        "metrics_dir": str(home),
    }
    settings["environments_dir"] = str(home)
    model = {"name": "nets", "implementation": f"benchmarks.peers.mlserver_models.{runtime}"}
    model |= {"max_batch_size": batch, "max_batch_time": 0.002 if batch else 0}
    (home / "settings.json").write_text(json.dumps(settings | ports))
    (home / "model-settings.json").write_text(json.dumps(model))
    return running(
        [command, "start", home], port, "/v2/models/nets/ready", NETS_FOLDER=folder, **PEER
    )


def beside_large_requests(folder, url):
    print_row(
        "small requests' connections",
        "p99 alone ms",
        "p99 beside ms",
        "ratio",
        "large rows a second",
    )
    for connections in (1, 32):
        alone = wrk(folder, url, PLAIN, connections)[2]
        stream = start_wrk(folder, url, {"rows": rows(10_000).tolist()}, 1, 6)
        beside = wrk(folder, url, PLAIN, connections, 5)[2]
        print_row(connections, alone, beside, beside / alone, round(10_000 * finish_wrk(stream)[0]))


def main(folder):
    nets.FOLDER = folder
    model = export(folder)
    (folder / "nets.onnx").symlink_to(in_process(model))
    expected = model.decide(ROW).probabilities.max()
    with demur_server(folder, folder / "nets.demur") as url:
        beside_large_requests(folder, f"{url}/v1/models/nets/predict")
        print_row(
            "server", "requests a second, 32 connections", "their p99 ms", "median ms, 1 connection"
        )
        measure(folder, "demur", f"{url}/v1/models/nets/predict", PLAIN, expected)
        measure(
            folder,
            "demur, Open Inference Protocol",
            f"{url}/v2/models/nets/infer",
            TENSOR,
            expected,
        )
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.peers.fastapi_apps:app",
        "--port",
        port,
        "--log-level",
        "warning",
    ]
    with running(command, port, "/openapi.json", NETS_FOLDER=folder, **PEER) as url:
        measure(folder, "FastAPI with ONNX Runtime", f"{url}/onnx", PLAIN, expected)
        measure(folder, "FastAPI that only parses", f"{url}/parse", PLAIN)
    for runtime in ("FusedModel", "SklearnModel") if sys.argv[1:] else ():
        for batch in (0, 32):
            with mlserver(folder, sys.argv[1], runtime, batch) as url:
                name = f"MLServer, {runtime}" + ", batching" * bool(batch)
                measure(folder, name, f"{url}/v2/models/nets/infer", TENSOR, expected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
