"""What the service sends is what `app/schemas` declares: no more, no less, and no other types."""

import inspect
import io
import json
import subprocess
import sys
import wave
from dataclasses import fields, replace

import numpy as np
import pytest
from pydantic import BaseModel

from demur import Client, ICMClassifier
from demur.app.api.inference import Switches
from demur.app.cli.admin.replies import parse_reply
from demur.app.client import ServiceError
from demur.app.registry import keys as stored_keys
from demur.app.schemas import base, keys, policy, quality
from demur.app.schemas.decisions import LogState, OutcomeUploads, RecordedOutcomes, WithdrawnUpload
from demur.app.schemas.ensembles import AddedEnsemble
from demur.app.schemas.models import ChangedModel, ModelDescription, ModelList
from demur.app.schemas.predictions import PredictionQuery, Predictions
from demur.app.schemas.reviews import QueueState, Review, ReviewPage
from demur.app.schemas.versions import History
from demur.core.deciding import policy as core_policy
from demur.core.deciding.situations import Situation
from demur.core.errors import DemurError
from demur.core.records import to_bytes
from demur.core.tasks import target
from tests.altered import with_predictor
from tests.joining.conftest import api  # noqa: F401
from tests.promises.samples import small
from tests.samples import loans, records, reviews, waves
from tests.servers import upload

# ruff: noqa: F811

ADMIN = "/v1/admin/models/loans"
X, Y = loans(60, seed=3)
ODD_ROWS = [
    {"age": 40, "income": 1e9, "debt": 0, "home": "own"},  # unfamiliar
    {"age": 40, "income": 30, "debt": 0, "home": "boat"},  # an unknown category
]
ROWS = records(X) + ODD_ROWS


def undeclared(value):
    """Yield the name of each field, at any depth, that its model does not declare."""
    if isinstance(value, BaseModel):
        yield from value.model_extra
        value = dict(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from undeclared(item)


def conforming(reply_type, response):
    """Return a response as its model, after checking that the model says exactly the same."""
    reply = reply_type.model_validate_json(response.raise_for_status().content, strict=True)
    assert list(undeclared(reply)) == []
    assert json.dumps(reply.to_json(), sort_keys=True) == json.dumps(
        response.json(), sort_keys=True
    )
    return reply


def predict(client, model="loans", body=None, **query):
    response = client.post(f"/v1/models/{model}/predict", json=body or {"rows": ROWS}, params=query)
    return conforming(Predictions, response).predictions


def test_hand_rendered_classes_conform(client):
    predictions = predict(client)
    assert {prediction.label for prediction in predictions} == {"bad", "good"}
    assert predictions[-1].unknown_categories == {"home": "boat"}
    (plain,) = predict(client, body={"rows": ROWS[:1]})
    assert plain.model_fields_set.isdisjoint({"value", "ensembles", "review_id", "decision_id"})


def test_hand_rendered_values_conform(client, price_model):
    upload(client, "prices", price_model)
    first, *_ = predict(client, "prices")
    assert first.lower < first.value < first.upper and "label" not in first.model_fields_set
    assert predict(client, "prices", explain=True)[0].ensembles[0].value is not None


def test_hand_rendered_explanations_conform(client):
    predictions = predict(client, body={"rows": ROWS[-4:]}, explain=True, columns=True)
    assert predictions[0].ensembles[0].probabilities and predictions[0].columns[0].column
    assert predictions[-2].unfamiliar_columns == ["income"]


def test_hand_rendered_groups_conform(client):
    groups = [row // 31 for row in range(len(ROWS))]
    predictions = predict(client, body={"rows": ROWS, "groups": groups}, explain=True)
    assert (predictions[-1].group, predictions[-1].rows) == (1, 31)
    assert 60 in predictions[-1].left_out
    assert {prediction.group for prediction in predict(client, per="home")} >= {"own", "boat"}


def test_hand_rendered_words_conform(client):
    texts, labels = reviews()
    upload(client, "texts", ICMClassifier(n_members=6, random_state=0).fit(texts, labels).model_)
    (prediction,) = predict(client, "texts", {"rows": records(texts[:1])}, columns=True)
    assert any(weight.words for weight in prediction.columns)
    columns = conforming(ModelDescription, client.get("/v1/models/texts")).inputs.columns
    assert [column.model_fields_set for column in columns] == [
        {"name", "type", "categories", "prose"},
        {"name", "type"},
    ]


def test_hand_rendered_signals_conform(client, wave_model):
    schema = replace(wave_model.schema, sample_rate=100.0)
    upload(client, "waves", with_predictor(wave_model, schema=schema))
    trace = waves(1)[0][0]
    (prediction,) = predict(client, "waves", {"rows": [trace.tolist()]}, columns=True)
    assert prediction.columns[0].last is not None
    recording = io.BytesIO()
    with wave.open(recording, "wb") as file:
        file.setparams((1, 2, 100, 0, "NONE", ""))
        file.writeframes(trace.astype(np.int16).tobytes())
    headers = {"content-type": "audio/wav"}
    response = client.post(
        "/v1/models/waves/predict", content=recording.getvalue(), headers=headers
    )
    assert conforming(Predictions, response).window.original_rate == 100


def test_hand_rendered_ids_and_the_rows_that_they_name_conform(client):
    conforming(QueueState, client.put(f"{ADMIN}/queue", json={"enabled": True, "max_rows": 2}))
    conforming(LogState, client.put(f"{ADMIN}/log", json={"enabled": True, "key": "home"}))
    predictions = predict(client)
    assert all(prediction.decision_id for prediction in predictions)
    assert {prediction.not_queued for prediction in predictions} == {None, "queue_full"}
    review, _ = conforming(ReviewPage, client.get("/v1/reviews")).reviews
    assert review.prediction.rejected and review.key_column == "home"
    verdict = {"label": "bad", "confidence": 1}
    judged = conforming(
        Review, client.post(f"/v1/reviews/{review.review_id}/verdict", json=verdict)
    )
    assert judged.verdict.label == "bad" and "row" not in judged.model_fields_set
    names = [{"decision_id": predictions[0].decision_id}, {"key": "own"}, {"key": 7}]
    outcomes = {"outcomes": [name | {"label": "good"} for name in names]}
    counts = conforming(RecordedOutcomes, client.post("/v1/models/loans/outcomes", json=outcomes))
    assert (counts.recorded, counts.unknown_ids, counts.ambiguous_keys) == (1, ["7"], ["own"])
    conforming(OutcomeUploads, client.get("/v1/models/loans/outcomes"))
    conforming(WithdrawnUpload, client.delete(f"{ADMIN}/outcomes/{counts.upload_id}"))


def test_descriptions_and_histories_have_only_declared_fields(client, extra_model):
    fresh, labels = loans(500, seed=8)
    rows = {"rows": records(fresh), "labels": labels.tolist()}
    certified = client.post(f"{ADMIN}/calibrate", json=rows | {"max_error": 0.2})
    model = conforming(ChangedModel, certified)
    assert model.rules["known"].certificate == model.certificate is not None
    files = {"file": to_bytes(extra_model), "rows": ("rows", json.dumps(rows), "application/json")}
    added = conforming(AddedEnsemble, client.put(f"{ADMIN}/ensembles/extra", files=files))
    assert added.effect and added.voided_rules == ["known"]
    conforming(ModelList, client.get("/v1/models"))
    conforming(History, client.get(f"{ADMIN}/versions"))


@pytest.mark.parametrize("labels", [[False, True], [0, 1], [0.0, 1.0], ["0", "1"]])
def test_classes_keep_their_type(client, labels):
    rows, outcomes = loans(200)
    model = small().fit(rows, np.array(labels)[(outcomes == "good").astype(int)]).model_
    upload(client, "typed", model)
    assert repr(client.get("/v1/models/typed").json()["classes"]) == repr(
        list(model.target.classes)
    )


def test_the_document_describes_every_reply_and_every_field(client):
    document = client.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for operation in operations.values():
            success = operation["responses"].get("200") or operation["responses"]["201"]
            content = success.get("content", {}).get("application/json")
            if content and path.startswith("/v1/"):
                assert "$ref" in content["schema"], path
    for name, schema in document["components"]["schemas"].items():
        for field, declaration in schema["properties"].items():
            assert declaration.get("description"), (name, field)
    assert "#/$defs" not in json.dumps(document)


def test_the_types_that_are_repeated_to_spare_numpy_are_the_same():
    assert (base.Label, base.TaskName) == (target.Label, target.TaskName)
    assert base.Situation == Situation
    assert (policy.Strategy, keys.Scope) == (core_policy.Strategy, stored_keys.Scope)
    assert list(policy.Policy.model_fields) == [field.name for field in fields(core_policy.Policy)]
    query = {name: field.default for name, field in PredictionQuery.model_fields.items()}
    assert query == Switches._field_defaults | {"per": ""}


def test_a_figure_that_json_cannot_hold_is_null():
    figures = quality.EnsembleQuality(error=float("nan"), wins=0, ranges={"error": [0, np.inf]})
    assert figures.to_json() == {"error": None, "wins": 0, "ranges": {"error": [0, None]}}


def test_commands_take_further_fields_and_name_a_missing_one():
    assert parse_reply(keys.RevokedKey, {"revoked": "site", "since": 2}).revoked == "site"
    with pytest.raises(DemurError, match="revoked: Field required"):
        parse_reply(keys.RevokedKey, {})


@pytest.mark.parametrize("body", [{"florr": 0.5}, {"floor": "high"}, {"order": ["a", 1]}])
def test_the_client_refuses_a_request_as_the_service_does(api, body):
    with pytest.raises(ServiceError) as by_client:
        api.set_policy("loans", **body)
    with pytest.raises(ServiceError) as by_service:
        api.request("PATCH", f"{ADMIN}/policy", json=body)
    assert str(by_client.value) == str(by_service.value)
    assert vars(by_client.value) == vars(by_service.value)


def test_the_client_takes_tuples_and_returns_plain_dictionaries(api, loan_model):
    reply = api.set_policy("loans", order=loan_model.policy.order, floor=np.float64(0.6))
    assert type(reply) is dict and reply["policy"]["floor"] == 0.6
    comparison = api.compare("loans@1", "loans@2", X, Y)
    assert json.loads(json.dumps(comparison)) == comparison


def test_each_of_the_clients_methods_explains_its_parameters():
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_"):
            assert "Examples" in method.__doc__, name
            for parameter in list(inspect.signature(method).parameters)[1:]:
                assert parameter in method.__doc__, (name, parameter)


@pytest.mark.parametrize(
    ("modules", "libraries"),
    [
        ("demur.app.cli.main", {"numpy", "pydantic", "httpx"}),
        ("demur.app.batch.scoring, demur.app.cli.summary", {"pydantic"}),
        ("demur.app.client", {"numpy", "fastapi", "sqlalchemy"}),
    ],
)
def test_the_schemas_slow_no_start(modules, libraries):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert libraries.isdisjoint(loaded)
