"""How long the monitor takes over a large decision log, on SQLite or a PostgreSQL of its own.

python -m benchmarks.large_log sqlite|postgresql [DECISIONS]

The service logs 100,000 decisions and takes an outcome for each. SQL then copies those, with their
counts, back in time over 80 days, until there are 10 million with an outcome each.
"""

import math
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from benchmarks.load import median_time
from demur import Client, EnsembleClassifier
from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.core.deciding.certificate import Certificate
from demur.core.model import Model
from tests.postgres import Cluster
from tests.samples import loans, records
from tests.servers import KEY, Server

SEED_ROWS, HOURS = 100_000, 80 * 24
PAGES = 7  # of the sequential test's counts, which the first decisions fill
STRIDE = PAGES * 16_384


def copy(connection, table, where, **shifts):
    columns = [c + shifts[c.name] if c.name in shifts else c for c in table.c]
    connection.execute(table.insert().from_select(table.c, sa.select(*columns).where(where)))


def multiply(database, copies):
    d = t.decisions.c
    first = (d.model == "loans") & (d.version == 1) & (d.number < STRIDE)
    with database.transaction(write=True) as connection:
        first_hour = connection.scalar(sa.select(sa.func.min(t.tallies.c.hour)))
        for k in range(1, copies):
            copy(
                connection, t.decisions, first, number=k * STRIDE, at=-3600 * (k * HOURS // copies)
            )
            copy(connection, t.sequences, t.sequences.c.page < PAGES, page=k * PAGES)
        # Every hour gets counts of its own, as it would in service.
        counts = connection.execute(sa.select(t.tallies)).mappings().all()
        connection.execute(t.tallies.delete())
        summed = {}
        for row in counts:
            summed[row["figure"]] = summed.get(row["figure"], 0) + np.array(
                [row[n] for n in ("rows", "total", "squares")]
            )
        rows = [
            {"model": "loans", "version": 1, "hour": first_hour - back, "figure": figure}
            | {"rows": math.ceil(n), "total": float(total), "squares": float(squares)}
            for figure, own in summed.items()
            for n, total, squares in [own * copies / HOURS]
            for back in range(HOURS)
        ]
        connection.execute(t.tallies.insert(), rows)
        held = {"issued": copies * STRIDE, "held_rows": copies * SEED_ROWS}
        rules = connection.scalar(sa.select(t.logged_versions.c.rules))
        held["rules"] = {name: rule | {"issued": held["issued"]} for name, rule in rules.items()}
        connection.execute(t.logged_versions.update(), held)
        return connection.scalar(sa.select(sa.func.count()).select_from(t.decisions))


def timed(label, function):
    start = time.perf_counter()
    result = function()
    print(f"{time.perf_counter() - start:8.3f} s  {label}", flush=True)
    return result


def outcomes_of(answers, y):
    pairs = zip(answers["predictions"], y, strict=True)
    return [{"decision_id": one["decision_id"], "label": label} for one, label in pairs]


def main(engine, decisions):
    model = EnsembleClassifier(hidden=(16,), random_state=1).fit(*loans()).model_
    held = Certificate(0.2, 0.9, 300, 0.9, model.quality, {"bad": 0.3})
    X, y = loans(SEED_ROWS, 1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="demur-log-")))
        place, own = folder / "service/data/registry.db", {"database_url": ""}
        if engine == "postgresql":
            cluster = Cluster(folder)
            cluster.start()
            stack.callback(cluster.stop)
            place = own["database_url"] = cluster.new_database()
        with Server(folder / "service", **own) as server, Client(server.url, KEY) as client:
            client.push(
                "loans", Model.of(model.predictor, replace(model.row_rule, certificate=held))
            )
            client.log("loans", enabled=True, keep=["home"])
            rows = records(X)
            answers = timed("100,000 predictions, logged", lambda: client.predict("loans", rows))
            timed("their outcomes", lambda: client.outcomes("loans", outcomes_of(answers, y)))
        with closing(Database(place)) as database:
            print(f"{multiply(database, decisions // SEED_ROWS):,} decisions on {engine}")
        with Server(folder / "service", **own) as server, Client(server.url, KEY) as client:
            timed("the monitor, first call", lambda: client.monitor("loans"))
            print(f"{median_time(lambda: client.monitor('loans'), 2):8.3f} s  the monitor, median")
            by_home = median_time(lambda: client.monitor("loans", by="home"), 2)
            print(f"{by_home:8.3f} s  the monitor by a kept column, median")
            client.log("loans", key="number")
            rows = [row | {"number": number} for number, row in enumerate(rows[:1000])]
            answers = timed("1,000 more predictions", lambda: client.predict("loans", rows))
            by_id = outcomes_of(answers, y[:1000])
            timed("their outcomes, by id", lambda: client.outcomes("loans", by_id))
            by_key = [{"key": row["number"], "label": "bad"} for row in rows]
            timed("corrections, by key", lambda: client.outcomes("loans", by_key))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 10_000_000)
