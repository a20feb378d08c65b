"""Write the files that every later release must still open, for a new format version.

Run it once per format, as `python -m scripts.format_fixtures`. It never replaces a fixture.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

from demur import (
    EnsembleClassifier,
    EnsembleRegressor,
    ICMClassifier,
    ICMRegressor,
    ProjectionPursuitRegressor,
    from_sklearn,
)
from demur.core.model import Model
from demur.core.records import FORMAT_VERSION
from tests.samples import loans, records, reviews, waves
from tests.servers import in_process, upload
from tests.text import tiny

FOLDER = Path(__file__).parents[1] / "tests" / "formats" / str(FORMAT_VERSION)
SMALL = {"n_members": 4, "random_state": 0}
_TINY = {"adam": {"hidden": (3,)}}


def _experts(*kinds: tuple[str, str]) -> list[tuple[str, EnsembleClassifier]]:
    return [
        (f"{view}-{solver}", EnsembleClassifier(view, solver=solver, **_TINY.get(solver, {})))
        for view, solver in kinds
    ]


def _table() -> tuple[Model, list[object]]:
    """Every kind of column and of tabular step, groups, a time, ONNX, and a certificate."""
    X, y = loans(460)
    X = X.assign(
        town=[f"t{i % 15}" for i in range(460)],
        day=np.datetime64("2024-01-01") + np.arange(460) * 7 % 400,
    )
    X["id"] = np.arange(460) // 2
    X["day"] = X["day"].astype(str)
    networks = [(view, "adam") for view in ("ranks", "bins", "sphered", "selected")]
    experts = _experts(*networks, ("laplace", "ridge"), ("scaled", "trees"))
    model = ICMClassifier(ensembles=experts, costs={"bad": 2}, **SMALL).fit(X[:60], y[:60])
    numbers = X[["age", "debt"]]
    foreign = from_sklearn(LogisticRegression().fit(numbers[:60], y[:60]), numbers[:60])
    wider = model.add("linear", foreign, ensemble_reject_rate=0.2)
    wider = wider.calibrate(X[60:], y[60:], max_error=0.4, max_miss={"bad": 0.05}, independent=True)
    return wider, [
        *records(X[:12]),
        records(X)[1] | {"home": "boat"},
        records(X)[0] | {"age": 40_000},
    ]


def _series() -> tuple[Model, list[object]]:
    X = np.random.default_rng(0).normal(size=(60, 4))
    experts = [
        ("recurrent", EnsembleRegressor(hidden=(3,), recurrent_steps=2)),
        ("ridges", ProjectionPursuitRegressor()),
    ]
    model = ICMRegressor(ensembles=experts, strategy="weighted", **SMALL).fit(
        X, X[:, 0] ** 2 + X[:, 3]
    )
    lone = from_sklearn(Ridge().fit(X, X[:, 3]), X + 1, X[:, 0] ** 2 + X[:, 3])
    return model.add("lone", lone, ensemble_reject_rate=0.2), X[:8].tolist()


def _signal() -> tuple[Model, list[object]]:
    X, y = waves(24, 32)
    experts = _experts(
        ("trace", "adam"), ("sonogram", "adam"), ("intervals", "trees"), ("kernels", "trees")
    )
    model = ICMClassifier(signal=True, ensembles=experts, strategy="wta", **SMALL).fit(X, y)
    return model.model_, waves(6, 32, seed=1)[0].round(3).tolist()


def _cascade() -> tuple[Model, list[object]]:
    X, y = loans(600)
    experts = _experts(("scaled", "adam"), ("laplace", "ridge"))
    tried = (ICMClassifier(ensembles=experts, n_members=8, random_state=seed) for seed in range(30))
    model = next(one.model_ for one in tried if one.fit(X, y).model_.policy.early)
    return model, [*records(loans(16, seed=1)[0])]


def _text() -> tuple[Model, list[object]]:
    """Free text, a log link, intervals that follow the value, and a range."""
    X, y = reviews(300)
    counts = np.random.default_rng(0).poisson(np.exp(X.weight + (y == "good")))
    model = EnsembleRegressor(hidden=(3,), n_members=8, random_state=0).fit(X, counts).model_
    return model, [*records(reviews(6, seed=1)[0]), {"review": "ganz andere Worte", "weight": 0}]


def _channels() -> tuple[Model, list[object]]:
    """With a further input, and a policy for groups."""
    X, y = waves(96, 3 * 32)
    rows = {"trace": X.reshape(96, 3, 32).round(3), "site": np.arange(96) % 3}
    experts, events = _experts(("sonograms", "ridge")), np.arange(96) % 48
    machine = ICMClassifier(
        signal=True, channels="Z,N,E", ensembles=experts, n_members=10, random_state=0
    )
    model = machine.fit(rows, y, groups=events).calibrate(reject_rate=0.1, per_group=True)
    return model, [{"trace": trace.tolist(), "site": 1} for trace in rows["trace"][:4]]


def _panel() -> tuple[Model, list[object]]:
    """A rule for each situation, levels, a trend, and a word among numbers."""
    rng = np.random.default_rng(0)
    year, shop = np.divmod(np.arange(16 * 30), 30)
    rain = rng.uniform(0, 3, len(shop)).round(1)
    sales = rng.normal(0, 3, 30)[shop] + year + rain + rng.normal(0, 0.3, len(shop))
    X = pd.DataFrame({"shop_id": shop, "year": 2000 + year})
    X["rain"] = np.where(rain < 0.2, "T", rain.astype(str))
    model = EnsembleRegressor(hidden=(3,), n_members=8, random_state=0).fit(X, sales).model_
    return model, [
        {"shop_id": 3, "year": 2005, "rain": 1.5},
        {"shop_id": 3, "year": 2017, "rain": "T"},
        {"shop_id": 99, "year": 2017, "rain": 1.5},
    ]


def _monotonic() -> tuple[Model, list[object]]:
    """Monotonic effects in networks and in trees, and weights."""
    X, y = loans(200)
    experts = _experts(("standard", "adam"), ("scaled", "trees"))
    machine = ICMClassifier(ensembles=experts, monotonic={"debt": "bad"}, **SMALL)
    return machine.fit(X, y, sample_weight=1 + np.arange(200) % 3).model_, [*records(X[:6])]


def _encoded() -> tuple[Model, list[object]]:
    """An encoder, and a guard that knows the topic."""
    with tempfile.TemporaryDirectory() as folder:
        encoder = tiny.write_encoder(Path(folder), tiny.graph())
        router = EnsembleClassifier("encoder", encoder=encoder, hidden=(3,), **SMALL)
        model = router.fit(*tiny.tickets()).model_
    return model, [*records(tiny.tickets(6, seed=1)[0]), {"text": "please help with my rose today"}]


def main() -> None:
    FOLDER.mkdir()
    expected = {}
    with tempfile.TemporaryDirectory() as data, in_process(Path(data)) as client:
        for name, (model, rows) in {
            "table": _table(),
            "series": _series(),
            "signal": _signal(),
            "cascade": _cascade(),
            "text": _text(),
            "channels": _channels(),
            "panel": _panel(),
            "monotonic": _monotonic(),
            "encoded": _encoded(),
        }.items():
            model.save(FOLDER / f"{name}.demur")
            upload(client, name, model)
            answer = client.post(f"/v1/models/{name}/predict?explain=true", json={"rows": rows})
            expected[name] = {"rows": rows, "predictions": answer.json()["predictions"]}
        admin = "/v1/admin/models/table"
        client.patch(f"{admin}/policy?activate=false", json={"floor": 0.6}).raise_for_status()
        client.put(f"{admin}/aliases/staging", json={"version": 2}).raise_for_status()
        client.put(f"{admin}/queue", json={"enabled": True}).raise_for_status()
        log = {"enabled": True, "key": "town", "store_rows": True, "retention_days": 36_500}
        client.put(f"{admin}/log", json=log).raise_for_status()
        strange = client.post(
            "/v1/models/table/predict", json={"rows": expected["table"]["rows"][-1:]}
        )
        review, decision = map(strange.json()["predictions"][0].get, ("review_id", "decision_id"))
        outcomes = {"outcomes": [{"decision_id": decision, "label": "bad"}]}
        client.post("/v1/models/table/outcomes", json=outcomes).raise_for_status()
        client.put(f"{admin}/log", json={"enabled": False}).raise_for_status()
        client.post(
            f"/v1/reviews/{review}/verdict", json={"label": "bad", "confidence": 0.9}
        ).raise_for_status()
        client.put(f"{admin}/queue", json={"enabled": False}).raise_for_status()
        client.post("/v1/admin/keys", json={"name": "website"}).raise_for_status()
        paths = (f"{admin}/versions", f"{admin}/log", "/v1/admin/keys", "/v1/models")
        record = {
            "models": expected,
            "review": review,
            "outcomes": outcomes,
            "replies": {p: client.get(p).json() for p in paths},
        }
        client.get("/v1/models/table/monitor").raise_for_status()  # which writes its counts
        shutil.copyfile(Path(data) / "registry.db", FOLDER / "registry.sqlite")
    (FOLDER / "expected.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
