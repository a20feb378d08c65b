"""The main job, with nothing but demur's own dependencies: train, convert, serve and predict.

`make lowest` runs it on the lowest versions that pyproject.toml allows.
"""

import csv
import io
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import demur
from tests.processes import DEMUR
from tests.servers import KEY, Server


def table(seed):
    rng = np.random.default_rng(seed)
    debt, town = rng.normal(size=200), rng.choice(["Köln", "München", "Düsseldorf"], 200)
    label = np.where(debt + (town == "Köln") + rng.normal(size=200) / 4 > 0, "bad", "good")
    income = pl.Series(rng.normal(size=200).round(2)).scatter(range(0, 200, 9), None)
    return pl.DataFrame({"debt": debt.round(3), "income": income, "town": town, "label": label})


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def command(*arguments):
    return subprocess.check_output([*DEMUR, *map(str, arguments)], text=True)


def train_and_predict(folder, new):
    windows = table(0).write_csv(separator=";", decimal_comma=True).encode("cp1252")
    (folder / "old.csv").write_bytes(windows)
    new.write_parquet(folder / "new.parquet")
    assert "--target" in command("train", "--help")
    model, report = folder / "loans.demur", folder / "report.html"
    said = command("train", folder / "old.csv", "-o", model, "--report", report)
    assert "München" in said and "image/svg+xml" in report.read_text()
    answers = csv.DictReader(command("predict", model, folder / "new.parquet").splitlines())
    labels = [answer["label"] for answer in answers]
    assert np.mean(new["label"].to_numpy() == labels) > 0.85
    return labels


def convert(new):
    steps = (SimpleImputer(add_indicator=True), [0, 1]), (OneHotEncoder(), [2])
    forest = make_pipeline(make_column_transformer(*steps), RandomForestClassifier(10))
    forest.fit(table(2).drop("label"), table(2)["label"])
    converted, X = demur.from_sklearn(forest, table(3).drop("label")), new.drop("label")
    np.testing.assert_allclose(converted.predict_proba(X), forest.predict_proba(X), atol=1e-5)
    return converted


def serve(folder, new, labels, converted):
    with Server(folder, folder / "loans.demur") as server, demur.Client(server.url, KEY) as api:
        (folder / "new.xlsx").write_bytes(workbook([new.columns, *new.rows()]))
        for rows in (new, folder / "new.xlsx", folder / "new.parquet"):
            assert [one["label"] for one in api.predict("loans", rows)["predictions"]] == labels
        assert api.add_ensemble("loans", "forest", converted, new)["version"] == 2
        assert api.calibrate("loans", reject_rate=0.2)["version"] == 3
        for path in ("/openapi.json", "/docs/swagger-ui.css", "/console/sign-in", "/metrics"):
            server.client.get(path).raise_for_status()
        for step in ("backup", "restore"):
            command(step, folder / "backup.db", "--data-dir", folder / "data")
        assert "Traceback" not in server.log, server.log


def route_texts():
    things = {"card": ("card", "Visa", "PIN"), "transfer": ("transfer", "wire", "payment")}
    rows = [
        (f"my {thing} from day {day} is missing", label)
        for label in things
        for thing in things[label]
        for day in range(10)
    ]
    tickets = pl.DataFrame(rows, ["text", "label"], orient="row")
    router = demur.EnsembleClassifier(
        "encoder", encoder="Xenova/all-MiniLM-L6-v2", n_members=6, independent=True
    ).fit(tickets.drop("label"), tickets["label"])
    assert router.model_.encoders[0].settings.max_tokens == 256
    assert router.predict([["my Mastercard is missing"]]).tolist() == ["card"]


def read_a_duration():
    from tests.files.uploads import columns_of

    (spans,) = columns_of(workbook([["span"], [timedelta(hours=26)], [timedelta(minutes=5)]]))
    assert spans.tolist() == [timedelta(hours=26), timedelta(minutes=5)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, new = Path(name), table(1)
        read_a_duration()
        route_texts()
        serve(folder, new, train_and_predict(folder, new), convert(new))
    print("The main job works.")
