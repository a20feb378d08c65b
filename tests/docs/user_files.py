"""The files that the documentation takes its reader to have, written to the current folder."""

from pathlib import Path

import onnx
import pandas as pd

from tests.files.recordings import part, seismic, write_day, write_network
from tests.joining import graphs
from tests.papers.samples import cycles
from tests.samples import loans, waves, write_loans


def write_user_files(model):
    for seed, name in enumerate(("credit", "test", "fresh", "more")):
        write_loans(f"{name}.csv", 300, seed)
    loans(100, seed=9)[0].to_csv("new.csv", index=False)
    model.save("credit.demur")
    for name, weights in zip("abc", graphs.WEIGHTS, strict=True):
        onnx.save(graphs.linear(weights[:, ::-1].copy()), f"{name}.onnx")
    cycles().to_csv("sunspots.csv", index=False)
    _write_traces()
    _write_months()
    write_network()
    write_day()


def _write_months():
    """From June on debts are higher, and all who own their home default."""
    for seed, month in enumerate(("may", "june", "july"), 20):
        X, y = loans(1200, seed)
        if month != "may":
            X, y = X.assign(debt=X.debt + 0.7), y.mask(X.home == "own", "bad")
        numbers = [f"{month}-{row}" for row in X.index]
        X.assign(number=numbers).to_csv(f"{month}.csv", index=False)
        pd.DataFrame({"number": numbers, "label": y}).to_csv(f"{month}-outcomes.csv", index=False)


def _write_traces():
    X, y = waves(40, 240)
    table = pd.DataFrame(X).add_prefix("t").assign(label=y)
    table[:28].to_csv("traces-train.csv", index=False)
    table[28:].to_csv("traces-test.csv", index=False)
    for at, (samples, label) in enumerate(zip(X, y, strict=True)):
        content = seismic("SAC", part(samples, 10, sac={"t0": 3.0, "b": 0.0}))
        for path in (f"events/{label}/{at}.sac", f"traces/{label}/{at}.sac", "new.sac"):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
