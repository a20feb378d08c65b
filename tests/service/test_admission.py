"""A request is large by its work, and the work stops when its client leaves."""

import asyncio

import httpx
import pandas as pd

from demur.app.serving.loaded_model import LoadedModel
from tests.samples import loans, records
from tests.servers import AUTH, KEY, in_process, upload

ROUTE = "/v1/models/loans/predict"


def parquet(rows):
    data = pd.DataFrame(
        {"age": [30.0] * rows, "income": 30.0, "debt": 0.0, "home": "own"}
    ).to_parquet()
    assert len(data) < 20_000
    return data


def test_a_small_file_of_much_work_counts_as_large(tmp_path, loan_model):
    async def send(files):
        transport, headers = httpx.ASGITransport(client.app), AUTH | {"content-type": "text/csv"}
        async with httpx.AsyncClient(
            transport=transport, base_url="http://demur", headers=headers
        ) as caller:
            posts = (caller.post(f"{ROUTE}?explain=true", content=file) for file in files)
            return [reply.status_code for reply in await asyncio.gather(*posts)]

    with in_process(tmp_path, max_large_requests=1) as client:
        upload(client, "loans", loan_model)
        assert (
            asyncio.run(send([parquet(2000)] * 3 + [parquet(1)] * 3)) == [200, 503, 503] + [200] * 3
        )
        assert asyncio.run(send([parquet(2000)])) == [200]


def test_scoring_stops_when_the_client_leaves(client, monkeypatch):
    client.app.service.cache.ready["loans"].block_rows = 100
    blocks, sent, answer = [], [], LoadedModel.answer
    monkeypatch.setattr(LoadedModel, "answer", lambda *given: blocks.append(1) or answer(*given))
    messages = [{"type": "http.request", "body": parquet(100_000)}]

    async def receive():
        while not (messages or blocks):
            await asyncio.sleep(0)
        return messages.pop() if messages else {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    headers = [(b"authorization", f"Bearer {KEY}".encode()), (b"content-type", b"text/csv")]
    scope = {"type": "http", "method": "POST", "path": ROUTE, "headers": headers}
    asyncio.run(client.app(scope | {"query_string": b"explain=true"}, receive, send))
    assert sent == [] and 0 < len(blocks) < 10
    assert client.app._load.running == client.app._load.large == 0


def test_scoring_in_blocks_changes_no_answer(client, loan_model):
    loaded, X = client.app.service.cache.ready["loans"], loans(300, seed=2)[0]
    loaded.block_rows, loaded.loop_rows = 64, 1
    answers = client.post(ROUTE, json={"rows": records(X)}).json()["predictions"]
    assert [one["conf"] for one in answers] == loan_model.decide(X).conf.tolist()
