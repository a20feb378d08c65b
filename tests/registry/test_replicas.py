"""Real `demur serve` processes on one PostgreSQL."""

import time

import pytest

from tests.samples import loans, records
from tests.servers import Server, eventually, upload

pytestmark = pytest.mark.system

ROWS = {"rows": records(loans(10, seed=5)[0])}
POLICY = "/v1/admin/models/loans/policy"


def answer(server):
    return server.client.post("/v1/models/loans/predict", json=ROWS).raise_for_status().json()


def test_two_replicas_agree_and_outlast_their_database(postgres, tmp_path, loan_model):
    url = postgres.new_database()
    with (
        Server(tmp_path / "a", database_url=url, wait=False) as a,
        Server(tmp_path / "b", database_url=url, wait=False) as b,
    ):
        upload(a.wait().client, "loans", loan_model)
        eventually(b.wait().client.get, "/v1/models/loans", until=lambda reply: reply.is_success)
        for step, (one, other) in enumerate([(a, b), (b, a)] * 3):
            one.client.patch(POLICY, json={"floor": 0.6 + step / 20}).raise_for_status()
            time.sleep(1)  # the promise
            assert answer(other) == answer(one)
        before = answer(a)
        assert before["version"] == 7

        postgres.stop()
        try:
            refused = a.client.patch(POLICY, json={"floor": 0.5})
            assert answer(a) == answer(b) == before
            assert b.client.get("/health/ready").is_success and b.client.get("/metrics").is_success
        finally:
            postgres.start()
        assert (refused.status_code, refused.json()["code"]) == (503, "unavailable")
        assert a.client.patch(POLICY, json={"floor": 0.5}).json()["version"] == 8
        eventually(answer, b, until=lambda reply: reply["version"] == 8)
        password = url.split(":")[2].partition("@")[0]
        assert password not in refused.text + a.log + b.log
