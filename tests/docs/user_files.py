"""The files that the documentation takes its reader to have, written to the current folder."""

import subprocess
from pathlib import Path

import onnx
import pandas as pd

from tests.files.recordings import part, seismic, write_day, write_network
from tests.joining import graphs
from tests.samples import waves
from tests.servers import DEMUR


def write_user_files():
    """The tutorial's folder after its second step, and the reader's own graphs and waveforms."""
    for command in ("sample .", "train credit.csv --target label -o credit.demur"):
        subprocess.run([*DEMUR, *command.split()], check=True)
    for name, weights in zip("abc", graphs.WEIGHTS, strict=True):
        onnx.save(graphs.linear(weights[:, ::-1].copy()), f"{name}.onnx")
    _write_traces()
    write_network()
    write_day()


def _write_traces():
    X, y = waves(40, 240)
    table = pd.DataFrame(X).add_prefix("t").assign(label=y)
    table[:28].to_csv("traces-train.csv", index=False)
    table[28:].to_csv("traces-test.csv", index=False)
    for at, (samples, label) in enumerate(zip(X, y, strict=True)):
        content = seismic("SAC", part(samples, 10, sac={"t0": 3.0, "b": 0.0}))
        for path in (f"events/{label}/{at}.sac", "new.sac"):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
