"""Several workers on one registry."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.review.conftest import judge, new_key, predict, switch
from tests.review.test_console import post, sign_in
from tests.servers import in_process, upload


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def workers(request, tmp_path, loan_model):
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    with ExitStack() as stack:
        clients = [stack.enter_context(in_process(tmp_path, database_url=url)) for _ in range(3)]
        upload(clients[0], "loans", loan_model)
        switch(clients[0], enabled=True, max_rows=50)
        for client in clients:
            client.app.service.refresh_cache()
        yield clients


def test_the_cap_holds_and_every_id_is_its_callers(workers, doubtful):
    def send(k):
        rows = [doubtful[0] | {"age": 1000.0 * k + j + 1e6} for j in range(3)]
        return list(zip(rows, predict(workers[k % 3], rows), strict=True))

    with ThreadPoolExecutor(12) as pool:
        sent = [pair for pairs in pool.map(send, range(48)) for pair in pairs]
    given = {answer["review_id"]: row for row, answer in sent if answer["review_id"]}
    stored = workers[1].get("/v1/reviews?limit=1000").json()["reviews"]
    assert len(given) == 50 and given == {one["review_id"]: one["row"] for one in stored}
    assert {answer["not_queued"] for _, answer in sent} == {None, "queue_full"}


def test_one_of_two_verdicts_given_at_once_stands(workers, doubtful):
    with ThreadPoolExecutor(2) as pool:
        for one in (answer["review_id"] for answer in predict(workers[2], doubtful[:8])):
            replies = list(pool.map(judge, workers, [one] * 2, ["good", "bad"]))
            (won,) = (reply.json() for reply in replies if reply.status_code == 200)
            assert workers[2].get(f"/v1/reviews/{one}").json()["verdict"] == won["verdict"]
    assert len(workers[0].get("/v1/reviews/export?model=loans").text.splitlines()) == 9
    switch(workers[0], retention_days=1e-9)
    assert "row" not in workers[1].get(f"/v1/reviews/{one}").json()


def test_a_sign_in_holds_on_every_worker_until_its_key_is_revoked(workers, doubtful):
    first, second, third = workers
    sign_in(first, new_key(third, "review"))
    second.cookies = first.cookies
    second.app.service.refresh_cache()
    predict(third, doubtful[:3])
    top, following, _ = (one["review_id"] for one in third.get("/v1/reviews").json()["reviews"])
    assert following in post(second, f"/console/reviews/{top}", label="0", confidence="1").url.path
    third.delete("/v1/admin/keys/reviewer")
    second.app.service.refresh_cache()
    assert second.get("/console").url.path == "/console/sign-in"
