"""The service reads an identifier where it is sent, and a word among numbers, by every way in."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from demur.app.client.labelled_rows import request_rows
from demur.app.registry.reviews import fingerprint
from demur.app.serving.compatibility import differences
from demur.app.serving.loaded_model import LoadedModel
from tests.monitoring.conftest import set_log
from tests.monitoring.test_interfaces import sign_in
from tests.promises.samples import small
from tests.servers import eventually, in_process, upload

PREDICT = "/v1/models/shops/predict"
INPUTS = {"x": 0.5, "rain": 0.25}
ROW = {"x": 0.5, "shop_id": 7, "rain": 0.25}


def shops():
    """Return rows of shops that each have a level of their own, with a word among the rainfall."""
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.repeat(np.arange(80), 6))
    rain = rng.random(len(shop)).round(3).astype(object)
    rain[3::20] = "T"
    X = pd.DataFrame({"x": rng.normal(size=len(shop)), "shop_id": shop, "rain": rain})
    return X, rng.normal(0, 2, 80)[shop] + X.x.to_numpy() + rng.normal(0, 0.3, len(shop))


@pytest.fixture(scope="module")
def model():
    model = small(True, n_members=8).fit(*shops()).model_
    assert model.schema.identifier_names == ("shop_id",)
    return model


@pytest.fixture
def client(model, tmp_path):
    with in_process(tmp_path) as client:
        upload(client, "shops", model)
        yield client


def predictions(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def tensor(name, datatype, shape, data):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def test_the_description_lists_an_identifier_apart(client):
    described = client.get("/v1/models/shops").json()
    assert described["schema"]["columns"] == [
        {"name": "x", "type": "number"},
        {"name": "rain", "type": "number", "words": ["T"]},
    ]
    assert described["schema"]["identifiers"] == [{"name": "shop_id", "position": 1}]
    assert list(described["example"]) == ["x", "rain"]
    metadata = client.get("/v2/models/shops").json()
    assert metadata["inputs"] == [{"name": "rows", "datatype": "FP64", "shape": [-1, 2]}]
    assert metadata["parameters"]["identifiers"] == '["shop_id"]'


def test_every_way_in_reads_the_identifier_or_does_without(client, model):
    known, new = model.predict([ROW, INPUTS])
    assert known != pytest.approx(new)
    rows = [ROW, INPUTS, [0.5, "7", 0.25], [0.5, 0.25]]
    answers = predictions(client.post(PREDICT, json={"rows": rows}))
    assert [answer["value"] for answer in answers] == pytest.approx([known, new] * 2)
    for row, expected in ((ROW, known), (INPUTS, new)):
        csv = pd.DataFrame([row]).to_csv(index=False)
        reply = client.post(PREDICT, content=csv, headers={"content-type": "text/csv"})
        assert predictions(reply)[0]["value"] == pytest.approx(expected)

    matrix = tensor("rows", "FP64", [1, 2], [0.5, 0.25])
    columns = [tensor(name, "FP64", [1, 1], [value]) for name, value in INPUTS.items()]
    shop = tensor("shop_id", "BYTES", [1, 1], ["7"])
    requests = [
        ([matrix], new),
        (columns, new),
        ([shop, matrix], known),
        ([*columns, shop], known),
        ([tensor("rows", "FP64", [1, 3], [0.5, 7, 0.25])], known),
    ]
    for inputs, expected in requests:
        reply = client.post("/v2/models/shops/infer", json={"inputs": inputs}).json()
        outputs = {output["name"]: output["data"] for output in reply["outputs"]}
        assert outputs["value"] == pytest.approx([expected])
        assert "unknown_categories" not in outputs


def test_a_row_with_an_identifier_is_merged_with_others(client, monkeypatch):
    merged = []
    score_soon = LoadedModel.score_soon

    def counted(self, rows):
        merged.append(rows)
        return score_soon(self, rows)

    monkeypatch.setattr(LoadedModel, "score_soon", counted)
    predictions(client.post(PREDICT, json={"rows": [ROW]}))
    assert len(merged) == 1


def test_an_identifier_explains_nothing(client):
    (answer,) = predictions(client.post(PREDICT, json={"rows": [ROW]}, params={"columns": True}))
    assert {weight["column"] for weight in answer["columns"]} <= {"x", "rain"}


def test_the_log_keeps_identifiers_and_words(client):
    set_log(client, "shops", enabled=True, store_rows=True)
    predictions(client.post(PREDICT, json={"rows": [ROW | {"rain": "T"}, INPUTS]}))

    def exported():
        content = client.get("/v1/admin/models/shops/log/export").content
        return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)

    log = eventually(exported, until=len)
    assert log[["shop_id", "rain"]].to_numpy().tolist() == [["7", "T"], ["", "0.25"]]


def test_the_console_tries_a_row_with_both(client):

    token = sign_in(client)
    assert 'name="c1" value=""' in client.get("/console/models/shops/try").text
    assert "Rows may lack it" in client.get("/console/models/shops").text
    fields = {"token": token, "c0": "0.5", "c1": "7", "c2": "T"}
    assert client.post("/console/models/shops/try", data=fields).status_code == 200


def test_the_client_sends_both_from_a_file(client, tmp_path):
    described = client.get("/v1/models/shops").json()
    path = tmp_path / "rows.csv"
    path.write_text("x,shop_id,rain\n0.5,7,T\n")
    fields = request_rows(described, path, None, {}, certifying=False)
    assert fields["rows"] == [{"x": 0.5, "shop_id": "7", "rain": "T"}]


def test_an_identifier_breaks_no_caller_and_hides_no_copy(model):
    without = SimpleNamespace(schema=model.schema.of_inputs, target=model.target)
    assert differences(model, without) == differences(without, model) == []
    assert fingerprint(ROW, ("shop_id",)) == fingerprint(INPUTS)
