"""What drift counting, a shadow and the decision log cost: one worker, one row a request.

python -m benchmarks.watching [ROUNDS]

The baseline is the same service with the counting cut out. The set-ups take turns in each round,
and the table has their medians. DEMUR_DATABASE_URL, if set, must name an empty database.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.load import KEY, demur_server, running, wrk
from benchmarks.protocol import print_row
from demur import Client, ICMClassifier
from tests.processes import free_port
from tests.samples import loans, records

_UNCOUNTED = """
from demur.app.cli.main import main
from demur.app.serving.traffic import Traffic
Traffic.see = lambda *_: None
main()
"""
SECONDS = 2


def uncounted_server(folder, file):
    port = free_port()
    command = [sys.executable, "-c", _UNCOUNTED, "serve", file, "--port", port]
    own = {"DEMUR_DATA_DIR": folder / "baseline", "DEMUR_DATABASE_URL": ""}
    return running(command, port, "/health/ready", DEMUR_ADMIN_KEY=KEY, **own)


def measure(folder, url, bodies):
    """Requests a second on 32 connections, and the median latency on 32 and on one."""
    route = f"{url}/v1/models/loans/predict"
    rate, loaded, _ = wrk(folder, route, bodies, 32, SECONDS)
    return rate, loaded, wrk(folder, route, bodies, 1, 1)[1]


def main(rounds):
    X, y = loans(2000)
    model, candidate = (ICMClassifier(random_state=seed).fit(X, y).model_ for seed in (0, 1))
    bodies = [{"rows": [row | {"id": n}]} for n, row in enumerate(records(loans(2000, 1)[0]))]
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save(file := folder / "loans.demur")
        with (
            uncounted_server(folder, file) as baseline,
            demur_server(folder, file) as url,
            Client(url, KEY) as client,
        ):
            client.push("loans", candidate, activate=False)
            for _ in range(rounds):
                found["baseline"].append(measure(folder, baseline, bodies))
                found["drift counting (the default)"].append(measure(folder, url, bodies))
                client.set_shadow("loans", 2, force=True)
                found["with a shadow"].append(measure(folder, url, bodies))
                client.delete_shadow("loans")
                client.log("loans", enabled=True, key="id")
                found["with the log"].append(measure(folder, url, bodies))
                client.log("loans", enabled=False)
            metrics, shadow = client.metrics(), client.compare("loans", "loans@2")
    assert "demur_not_logged_total{" not in metrics and not shadow["skipped"], "work was left out"
    print_row("set-up", "requests a second", "ratio", "median ms", "ratio", "alone, ms", "ratio")
    for label, runs in found.items():
        own, ratios = np.median(runs, axis=0), np.median(np.divide(runs, found["baseline"]), axis=0)
        print_row(label, round(own[0]), ratios[0], own[1], ratios[1], own[2], ratios[2])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
