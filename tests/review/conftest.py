import pytest

from demur import EnsembleClassifier
from demur.app.serving import registry_writer
from tests.samples import loans, records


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
