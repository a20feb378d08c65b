"""Change a model under load on 2 workers, then reload it 200 times and watch their memory.

python -m benchmarks.live_changes
"""

import itertools
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import psutil
from sklearn.ensemble import RandomForestClassifier

from demur import Client, EnsembleClassifier, ICMClassifier, from_sklearn, load
from tests.samples import loans, records
from tests.servers import AUTH, KEY, Server

CHANGES, RELOADS, CONNECTIONS_PER_WORKER = 50, 200, 2
ROWS = records(loans(24, seed=5)[0])


class Caller(threading.Thread):
    """Asks again and again over one connection, and so always of one worker."""

    def __init__(self, url):
        super().__init__(daemon=True)
        self.http = httpx.Client(base_url=url, headers=AUTH, trust_env=False, timeout=30)
        self.port = self.ask().extensions["network_stream"].get_extra_info("client_addr")[1]
        self.version, self.requests, self.failures, self.answers = 0, 0, 0, {}
        self.stopping = threading.Event()

    def ask(self):
        return self.http.post("/v1/models/loans/predict", json={"rows": ROWS})

    def run(self):
        while not self.stopping.wait(0.002):
            self.requests += 1
            try:
                reply = self.ask().raise_for_status()
            except httpx.HTTPError:
                self.failures += 1
                continue
            self.version = self.answers.setdefault(reply.content, reply.json())["version"]


def callers_by_worker(server):
    """The kernel chooses who accepts a connection, so connect until both workers have some."""
    found, deadline = {}, time.monotonic() + 120
    while sum(map(len, found.values())) < 2 * CONNECTIONS_PER_WORKER:
        assert time.monotonic() < deadline, "one of the workers never answered"
        caller = Caller(server.url)
        worker = next(
            child
            for child in psutil.Process(server.process.pid).children()
            if any(one.raddr and one.raddr.port == caller.port for one in child.net_connections())
        )
        if len(found.setdefault(worker, [])) < CONNECTIONS_PER_WORKER:
            found[worker].append(caller)
            caller.start()
        else:
            caller.http.close()
    return found


def seconds_until_served(callers, version):
    began = time.monotonic()
    while any(one.version != version for one in callers) and time.monotonic() < began + 10:
        time.sleep(0.002)
    return time.monotonic() - began


def changes(api, models):
    """Every kind of change in turn. Each yields the version that is then live."""
    for turn in itertools.count():
        yield api.add_ensemble("loans", "extra", models["extra"], rank=1)["version"]
        yield api.set_policy("loans", floor=0.6 + turn % 30 / 100)["version"]
        yield api.remove_ensemble("loans", "extra")["version"]
        yield api.calibrate("loans", reject_rate=0.3)["version"]
        yield api.set_alias("loans", "live", 2)["version"]  # which holds an ONNX ensemble
        yield api.push("loans", models["other"])["version"]
        yield api.set_alias("loans", "live", 1)["version"]


def mixed_answers(api, callers, folder):
    """How many distinct replies differ from what their version's exported file says."""
    wrong, decisions = 0, {}
    for reply in (reply for caller in callers for reply in caller.answers.values()):
        if (version := reply["version"]) not in decisions:
            api.export("loans", version, folder / "version.demur")
            decisions[version] = load(folder / "version.demur").decide(ROWS)
        expected, said = decisions[version], reply["predictions"]
        shares = [list(one["probabilities"].values()) for one in said]
        wrong += not np.allclose(shares, expected.probabilities, rtol=0, atol=1e-5) or any(
            [one[field] for one in said] != getattr(expected, field).tolist()
            for field in ("label", "winner", "rejected", "reason")
        )
    return wrong


def train():
    X, y = loans(seed=3)
    forest = RandomForestClassifier(20, random_state=0).fit(X[["age", "debt"]], y)
    return {
        "first": ICMClassifier(random_state=0).fit(*loans()).model_,
        "other": ICMClassifier(random_state=1).fit(*loans(seed=2)).model_,
        "extra": EnsembleClassifier(hidden=(16,), random_state=1).fit(*loans(seed=1)).model_,
        "forest": from_sklearn(forest, loans(seed=4)[0][["age", "debt"]]),
    }


def measure(folder, models, count=CHANGES, reloads=RELOADS):
    with ExitStack() as stack:
        server = stack.enter_context(Server(folder, "--workers", 2))
        api = stack.enter_context(Client(server.url, KEY))
        api.push("loans", models["first"])
        api.add_ensemble(
            "loans", "forest", models["forest"], rank=1, ensemble_reject_rate=0.2, activate=False
        )
        workers = callers_by_worker(server)
        callers, steps = list(itertools.chain(*workers.values())), changes(api, models)
        lags = [seconds_until_served(callers, next(steps)) for _ in range(count)]
        before = np.array([worker.memory_info().rss for worker in workers])
        lags += [seconds_until_served(callers, next(steps)) for _ in range(reloads)]
        after = np.array([worker.memory_info().rss for worker in workers])
        for caller in callers:
            caller.stopping.set()
            caller.join()
            caller.http.close()
        return {
            "requests": sum(caller.requests for caller in callers),
            "failed requests": sum(caller.failures for caller in callers),
            "answers not from their version": mixed_answers(api, callers, folder),
            "median seconds to serve a change": round(float(np.median(lags)), 3),
            "most seconds to serve a change": round(max(lags), 3),
            "MB before the reloads": (before >> 20).tolist(),
            "MB after the reloads": (after >> 20).tolist(),
            "most growth": round(float((after / before).max() - 1), 4),
        }


def main():
    with tempfile.TemporaryDirectory() as folder:
        result = measure(Path(folder), train())
    print(f"{CHANGES} changes, then {RELOADS} more, on 2 workers")
    for name, value in result.items():
        print(f"{name:36}{value}")
    faults = result["failed requests"] + result["answers not from their version"]
    slow, grown = result["most seconds to serve a change"] >= 1, result["most growth"] >= 0.1
    sys.exit(bool(faults or slow or grown))


if __name__ == "__main__":
    main()
