import pytest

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
