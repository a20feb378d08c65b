"""The files that the documentation takes its reader to have, written to the current folder."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pandas as pd

from tests.files.recordings import part, seismic, write_day, write_network
from tests.joining import graphs
from tests.samples import waves
from tests.servers import DEMUR
from tests.text.english import tickets


def write_user_files():
    """The tutorial's folder after its second step, and the reader's own files."""
    for command in ("sample .", "train credit.csv --target label -o credit.demur"):
        subprocess.run([*DEMUR, *command.split()], check=True)
    for name, weights in zip("abc", graphs.WEIGHTS, strict=True):
        onnx.save(graphs.linear(weights[:, ::-1].copy()), f"{name}.onnx")
    _write_air()
    distinct_tickets = tickets(rows=600)
    distinct_tickets[:250].to_csv("tickets.csv", index=False)
    distinct_tickets[250:].to_csv("fresh-tickets.csv", index=False)
    _write_traces()
    write_network()
    write_day()


def _write_air():
    rng = np.random.default_rng(0)
    lines = ["Station 4, hourly", "", "temperature;rain;wind;ozone"]
    for hour in range(200):
        temperature = rng.normal(15, 6)
        ozone = 30 + temperature + rng.normal()
        rain = "T" if hour % 25 == 3 else f"{rng.exponential():.1f}"
        shown = -200 if hour % 10 == 5 else temperature
        wind = rng.choice(["N", "S", "W"])
        lines.append(f"{shown:.1f};{rain};{wind};{ozone:.1f}".replace(".", ","))
    Path("air.csv").write_text("\n".join(lines))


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
