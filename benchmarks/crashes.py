"""Kill the service at random moments, and check that it kept its word.

python -m benchmarks.crashes [KILLS]

One kill in five falls in a first start, while the registry is being made. The others fall in a
stream of uploads, policy changes, queued rows, verdicts, logged decisions and outcomes. After each,
the service starts again on the same folder. The default of 100 kills takes some minutes.
"""

import random
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np

from demur import EnsembleClassifier
from demur.app.registry.decisions import DecisionId
from demur.core.datasets.provenance import Fingerprints, Provenance
from demur.core.formats.model_file import read_model
from tests.samples import loans
from tests.servers import Server, upload

ADMIN = "/v1/admin/models/loans"
ODD_ROW = {"age": 1e9, "income": 1, "debt": 0, "home": "own"}  # rejected, and so queued


class Ledger:
    """Makes changes, and notes each one that the service acknowledged."""

    def __init__(self, model, seed):
        self.model, self.rng = model, random.Random(seed)
        self.digests, self.floors, self.reviews = {}, {}, {}
        self.read_back, self.decisions = set(), {}

    def upload(self, client):
        # A blob of its own each time, large enough that writing it takes a while.
        hashes = np.random.default_rng(self.rng.getrandbits(32)).integers(2**32, size=50_000)
        provenance = Provenance(Fingerprints(hashes, 2**32, 0.0))
        model = replace(self.model, predictor=replace(self.model.predictor, provenance=provenance))
        self.digests[upload(client, "loans", model)] = model.digest

    def change_policy(self, client):
        floor = self.rng.random()
        reply = client.patch(f"{ADMIN}/policy", json={"floor": floor}).raise_for_status()
        self.floors[reply.json()["version"]] = floor

    def review(self, client):
        reply = client.post("/v1/models/loans/predict", json={"rows": [ODD_ROW]})
        if review := reply.raise_for_status().json()["predictions"][0].get("review_id"):
            self.reviews[review] = None
            verdict = {"label": "bad", "confidence": self.rng.random()}
            client.post(f"/v1/reviews/{review}/verdict", json=verdict).raise_for_status()
            self.reviews[review] = verdict["confidence"]

    def decide(self, client):
        reply = client.post("/v1/models/loans/predict?queue=false", json={"rows": [ODD_ROW] * 5})
        ids = [one["decision_id"] for one in reply.raise_for_status().json()["predictions"]]
        self.decisions |= dict.fromkeys(filter(None, ids), False)
        if outcomes := [{"decision_id": one, "label": "bad"} for one in ids[:3] if one]:
            client.post("/v1/models/loans/outcomes", json={"outcomes": outcomes}).raise_for_status()
            self.decisions |= {one["decision_id"]: True for one in outcomes}

    def check_log(self, database):
        query = "SELECT token, version, number, outcome IS NOT NULL FROM decisions"
        stored = {str(DecisionId(*row[:3])): row[3] for row in database.execute(query)}
        for decision, has_outcome in self.decisions.items():
            assert stored.get(decision, -1) >= has_outcome, "a decision or its outcome is lost"
        counts = (
            "SELECT total(held_rows) FROM logged_versions",
            "SELECT total(rows) FROM tallies WHERE figure = 'outcome'",
        )
        counted = [database.execute(one).fetchone()[0] for one in counts]
        assert counted == [len(stored), sum(stored.values())], "the monitor's counts are off"

    def check(self, client, file):
        history = client.get(f"{ADMIN}/versions").raise_for_status().json()
        numbers = {version["version"] for version in history["versions"]}
        assert numbers >= {*self.digests, *self.floors}, "an acknowledged version is lost"
        assert numbers == set(range(1, history["aliases"]["live"] + 1)), "a change is half made"
        for number in numbers - self.read_back:  # those never acknowledged must be whole too
            reply = client.get(f"{ADMIN}/versions/{number}/file").raise_for_status()
            model = read_model(reply.content)
            assert model.digest == self.digests.get(number, model.digest)
            assert model.policy.floor == self.floors.get(number, model.policy.floor)
        self.read_back = numbers
        with closing(sqlite3.connect(file, timeout=30)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert database.execute("PRAGMA foreign_key_check").fetchall() == []
            assert database.execute("SELECT count(*) FROM versions").fetchone() == (len(numbers),)
            stored = database.execute("SELECT id, confidence, status FROM reviews").fetchall()
            self.check_log(database)
        assert all((status == "reviewed") == (sure is not None) for _, sure, status in stored)
        confidences = {review: sure for review, sure, _ in stored}
        for review, sure in self.reviews.items():
            assert review in confidences and sure in (None, confidences[review]), "a review is lost"


def kill_in_first_start(folder, rng):
    """Returns whether a transaction was open. The time is spread over making the registry."""
    with Server(folder, wait=False, admin_key="") as server:
        while not (folder / "data/registry.db-journal").exists() and "Serving" not in server.log:
            assert server.process.poll() is None, server.log
            time.sleep(0.0002)
        time.sleep(rng.uniform(0, 0.03))
        server.kill()
    torn = (folder / "data/registry.db-journal").exists()
    with Server(folder, admin_key="") as server:
        key = (folder / "data/admin.key").read_text().strip()
        server.client.headers["Authorization"] = f"Bearer {key}"
        server.client.post("/v1/admin/keys", json={"name": "site"}).raise_for_status()
        assert server.client.get("/v1/reviews").is_success
    return torn


def kill_in_changes(server, ledger, file):
    def repeat(change):
        with suppress(httpx.TransportError):
            while True:
                change(server.client)

    with ThreadPoolExecutor(4) as pool:
        changes = (ledger.upload, ledger.change_policy, ledger.review, ledger.decide)
        streams = [pool.submit(repeat, one) for one in changes]
        time.sleep(ledger.rng.uniform(0.05, 0.6))
        server.kill()
    for stream in streams:
        stream.result()
    return Path(f"{file}-journal").exists()


def crash(folder, model, kills, seed=0):
    ledger, counts, file = Ledger(model, seed), Counter(), folder / "data/registry.db"
    for attempt in range(kills // 5):
        counts["kills in a first start"] += 1
        counts["of those, inside a transaction"] += kill_in_first_start(
            folder / f"first-{attempt}", ledger.rng
        )
    with Server(folder) as server:
        ledger.upload(server.client)
        for kept in ("queue", "log"):
            server.client.put(f"{ADMIN}/{kept}", json={"enabled": True}).raise_for_status()
        ledger.decide(server.client)
    for left in reversed(range(kills - kills // 5 + 1)):
        with Server(folder) as server:
            ledger.check(server.client, file)
            if left:
                counts["kills among changes"] += 1
                counts["of these, inside a transaction"] += kill_in_changes(server, ledger, file)
    return dict(counts) | {
        "uploads kept": len(ledger.digests),
        "policy changes kept": len(ledger.floors),
        "verdicts kept": sum(sure is not None for sure in ledger.reviews.values()),
        "decision ids kept": len(ledger.decisions),
        "outcomes kept": sum(ledger.decisions.values()),
    }


def main(kills):
    model = EnsembleClassifier(hidden=(16,), random_state=1).fit(*loans()).model_
    with tempfile.TemporaryDirectory() as folder:
        for what, count in crash(Path(folder), model, kills).items():
            print(f"{count:6,}  {what}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 100)
