import re

import pytest

from tests.samples import loans, records

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
OPEN = {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
VALUES = {"name": "loans", "model": "loans", "number": "1", "version": "1", "alias": "live"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def keys(client):
    made = (
        client.post("/v1/admin/keys", json={"name": s, "scope": s}) for s in ("predict", "review")
    )
    return {reply.json()["scope"]: reply.json()["key"] for reply in made}


def every_path(client):
    """From the API's own document, so that a new route is walked without being listed here."""
    templates = client.get("/openapi.json").json()["paths"]
    assert {"/v1/models/{model}/predict", "/v1/admin/keys/{name}", "/metrics"} <= set(templates)
    return [re.sub(r"{(\w+)}", lambda m: VALUES.get(m[1], "a" * 32), t) for t in templates]


def too_weak(method, path):
    if path.startswith("/v1/admin"):
        return ["predict", "review"]
    if path.endswith("/outcomes"):
        return ["predict"]
    reads_a_verdict = method == "GET" and path == f"/v1/reviews/{'a' * 32}"
    return ["predict"] if path.startswith("/v1/reviews") and not reads_a_verdict else []


def test_every_route_and_method_refuses_no_key_and_too_weak_a_key(client, keys):
    paths, admin = every_path(client), client.headers.pop("authorization")
    for path in paths:
        if path in OPEN:
            assert client.get(path).status_code == 200
            continue
        for method in METHODS:
            assert client.request(method, path).status_code == 401, (method, path)
            for scope in too_weak(method, path):
                reply = client.request(method, path, headers=bearer(keys[scope]))
                assert reply.status_code == 403, (method, path, scope)
    history = client.get("/v1/admin/models/loans/versions", headers={"Authorization": admin})
    assert len(history.json()["history"]) == 1


def test_a_key_works_until_revoked_and_is_stored_as_a_hash(client, keys, tmp_path):
    def predict():
        rows = {"rows": records(loans(2)[0])}
        return client.post("/v1/models/loans/predict", json=rows, headers=bearer(keys["predict"]))

    assert predict().status_code == 200
    assert keys["predict"] not in client.get("/v1/admin/keys").text
    assert keys["predict"].encode() not in (tmp_path / "registry.db").read_bytes()
    assert client.post("/v1/admin/keys", json={"name": "predict"}).status_code == 409
    client.delete("/v1/admin/keys/predict")
    assert predict().status_code == 401
