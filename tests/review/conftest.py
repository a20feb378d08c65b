import shutil
from dataclasses import replace

import numpy as np
import pytest

from demur import EnsembleClassifier, ICMClassifier
from demur.app.serving import registry_writer
from tests.altered import with_predictor
from tests.review.browsing import sign_in
from tests.samples import loans, records, waves
from tests.servers import KEY


@pytest.fixture(scope="session")
def rows():
    return records(loans(300, seed=5)[0])


@pytest.fixture(scope="session")
def doubtful(loan_model, rows):
    """The rows that the model rejects."""
    return [row for row, no in zip(rows, loan_model.decide(rows).rejected, strict=True) if no]


@pytest.fixture
def queued(client):
    """The client, with the queue of "loans" on."""
    switch(client, enabled=True)
    return client


def switch(client, model="loans", **settings):
    reply = client.put(f"/v1/admin/models/{model}/queue", json=settings)
    assert reply.status_code == 200, reply.text
    return reply.json()


def predict(client, rows, model="loans", **query):
    reply = client.post(f"/v1/models/{model}/predict", json={"rows": rows}, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def judge(client, review_id, label, confidence=0.9, **more):
    body = {"label": label, "confidence": confidence} | more
    return client.post(f"/v1/reviews/{review_id}/verdict", json=body)


def new_key(client, scope):
    return client.post("/v1/admin/keys", json={"name": f"{scope}er", "scope": scope}).json()["key"]


HOSTILE_COLUMN = '"><img src=x onerror="window.hit=1">'
HOSTILE_LABEL = "</td><script>window.hit=1</script>"
HOSTILE_CATEGORY = "'\"><b id=hit>own</b>"


def hostile(rows=200, seed=0):
    X, y = loans(rows, seed)
    X = X.rename(columns={"debt": HOSTILE_COLUMN}).replace("own", HOSTILE_CATEGORY)
    return X, y.replace("bad", HOSTILE_LABEL).rename("<i id=hit>target</i>")


@pytest.fixture(scope="session")
def hostile_model():
    """A column, a category, a label and the target are named in HTML."""
    one = EnsembleClassifier(hidden=(8,), n_members=8, noise=0.1, weight_decay=1e-3, random_state=0)
    return one.fit(*hostile()).model_.calibrate(reject_rate=0.2)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not look like a registry that is away."""
    monkeypatch.setattr(registry_writer, "PATIENCE", 30)


def events(count=24, seed=0):
    """Three stations' records of each event, with two channels, and each one's label and event."""
    z, y = waves(6 * count, 64, seed)
    order = np.arange(6 * count).reshape(count, 3, 2)[np.arange(count), :, np.arange(count) % 2]
    z, y = z[order.ravel()], y[order.ravel()]
    north = np.random.default_rng(seed).normal(0, 0.5, z.shape) + 0.5 * z
    X = {"Z": z, "N": north, "station": ["AAA", "BBB", "CCC"] * count}
    return X, y, np.repeat(np.arange(count), 3)


def event_rows(count=1, seed=1, gain=1):
    X = events(count, seed)[0]
    return [
        {"Z": (gain * z).tolist(), "N": north.tolist(), "station": station}
        for z, north, station in zip(*X.values(), strict=True)
    ]


@pytest.fixture(scope="session")
def event_model():
    X, y, event = events()
    model = ICMClassifier(signal=True, n_members=8, random_state=0).fit(X, y, groups=event).model_
    return with_predictor(model, schema=replace(model.schema, sample_rate=32.0))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a user's browser, signed in. A script error or an outside request fails the test."""
    pages, faults = [], []

    def signed_in(url, key=KEY):
        page = browser.new_context(base_url=url, ignore_https_errors=True).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda one: "Content Security" in one.text and faults.append(one.text))
        page.on("request", lambda one: "://127.0.0.1:" in one.url[:18] or faults.append(one))
        pages.append(page)
        sign_in(page, "/", key)
        return page

    yield signed_in
    for page in pages:
        page.context.close()
    assert faults == []
