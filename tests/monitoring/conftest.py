"""Tests that take `service` run on SQLite, and as system tests on PostgreSQL."""

import numpy as np
import pytest

from demur.core.deciding.certificate import Certificate
from tests.altered import with_row_rule
from tests.registry.conftest import settings  # noqa: F401
from tests.registry.states import serving
from tests.review.conftest import patient, predict  # noqa: F401
from tests.samples import loans, records
from tests.servers import upload

OTHER = {"good": "bad", "bad": "good"}


@pytest.fixture(scope="session")
def certified(loan_model):
    """Promises 5%, whatever its rows would bear out: the tests make up the outcomes."""
    return with_row_rule(
        loan_model, certificate=Certificate(0.05, 0.9, 300, 0.9, loan_model.quality)
    )


@pytest.fixture
def service(settings, certified):  # noqa: F811
    """With "loans" live, and its log on."""
    with serving(settings) as client:
        upload(client, "loans", certified)
        set_log(client, enabled=True)
        yield client


def set_log(client, model="loans", **changes):
    return client.put(f"/v1/admin/models/{model}/log", json=changes).raise_for_status().json()


def applications(rows, seed=5):
    return records(loans(rows, seed)[0])


def give(client, outcomes, model="loans"):
    reply = client.post(f"/v1/models/{model}/outcomes", json={"outcomes": outcomes})
    assert reply.status_code == 200, reply.text
    return reply.json()


def labelled(answers, labels):
    pairs = zip(answers, np.asarray(labels).tolist(), strict=True)
    return [{"decision_id": one["decision_id"], "label": label} for one, label in pairs]


def wrong_every(answers, step):
    """Outcomes that contradict one answer in `step`."""
    labels = [a["label"] if (k + 1) % step else OTHER[a["label"]] for k, a in enumerate(answers)]
    return labelled(answers, labels)


def accepted(answers):
    return [one for one in answers if not one["rejected"]]


def monitor(client, model="loans"):
    return client.get(f"/v1/models/{model}/monitor").raise_for_status().json()


def exported(client, model="loans", **query):
    reply = client.get(f"/v1/admin/models/{model}/log/export", params=query)
    assert reply.status_code == 200, reply.text
    return reply.content
