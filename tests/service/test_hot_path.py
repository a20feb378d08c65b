"""Merged requests, overload, metrics and logs."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from demur.app.serving.loaded_model import LoadedModel
from demur.core.data.encoding import encode
from tests.samples import loans, records
from tests.servers import AUTH, Server, upload

ROUTE = "/v1/models/loans/predict"


def test_waiting_requests_are_scored_together_and_each_gets_its_own_rows(loan_model):
    loaded, rows = (
        LoadedModel("loans", 1, loan_model),
        encode(loan_model.schema, loans(9, seed=2)[0]),
    )
    spans = [slice(0, 1), slice(1, 5), slice(5, 9)]

    async def together():
        return await asyncio.gather(*(loaded.score_soon(rows[span]) for span in spans))

    results = asyncio.run(together())
    assert len({id(scored.decision) for scored in results}) == 1
    for span, scored in zip(spans, results, strict=True):
        assert (scored.decision.conf[scored.span] == loan_model.decide(rows[span]).conf).all()


def at_once(client, bodies):
    async def send():
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(
            transport=transport, base_url="http://demur", headers=AUTH
        ) as caller:
            return await asyncio.gather(*(caller.post(ROUTE, json=body) for body in bodies))

    return asyncio.run(send())


def test_a_bad_request_among_good_ones_fails_alone(client, loan_model):
    X = loans(6, seed=2)[0]
    bodies = [{"rows": [row]} for row in records(X)]
    replies = at_once(client, [{"rows": [{"age": "old"}]}, *bodies])
    assert [reply.status_code for reply in replies] == [422] + [200] * 6
    assert [r.json()["predictions"][0]["conf"] for r in replies[1:]] == loan_model.decide(
        X
    ).conf.tolist()


def test_rows_that_are_merged_after_an_empty_request_count_once(client):
    at_once(client, [{"rows": []}, {"rows": records(loans(2, seed=2)[0])[:1]}])
    assert client.get("/v1/models/loans/monitor").json()["reject_rate"]["rows"] == 1


def test_too_many_large_requests_are_refused_while_small_ones_pass(client):
    rows = records(loans(1000)[0])
    *large, small = at_once(client, [{"rows": rows}] * 20 + [{"rows": rows[:1]}])
    refused = [reply for reply in large if reply.status_code != 200]
    assert [(r.status_code, r.json()["code"], r.headers["Retry-After"]) for r in refused] == [
        (503, "overloaded", "1")
    ] * 4
    assert small.status_code == 200


@pytest.mark.system
def test_metrics_add_up_over_workers_and_logs_hold_no_rows(tmp_path, loan_model):
    X = loans(40, seed=3)[0].assign(home="a-private-word")
    with Server(tmp_path, workers=2, access_log=True) as server:
        upload(server.client, "loans", loan_model)
        time.sleep(1)

        def post(number):
            headers = AUTH | {"X-Request-Id": f"call-{number}"}
            return httpx.post(
                server.url + ROUTE, json={"rows": records(X)}, headers=headers
            ).status_code

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(post, range(30))) == {200}
        server.client.post("/v1/models/made-up-name/predict", json={})
        text = server.client.get("/metrics").text
    samples = [
        sample for family in text_string_to_metric_families(text) for sample in family.samples
    ]

    def total(name):
        return sum(sample.value for sample in samples if sample.name == name)

    rejected = 30 * loan_model.decide(X).rejected.sum()
    assert (total("demur_rows_total"), total("demur_rejections_total")) == (1200, rejected)
    assert total("demur_wins_total") == 1200 - rejected
    assert total("demur_expected_reject_rate") == loan_model.quality.reject_rate
    assert total("demur_expected_work_saved") == loan_model.work_saved > 0
    assert "made-up-name" not in text and "a-private-word" not in server.log
    entries = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    assert {f"call-{n}" for n in range(30)} <= {entry.get("request_id") for entry in entries}
