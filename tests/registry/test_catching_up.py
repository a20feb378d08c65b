"""A worker that has yet to load what another one stored."""

import time

from demur.app.serving import model_cache
from tests.servers import in_process, upload


def test_a_slow_load_is_waited_for(client, tmp_path, extra_model, monkeypatch):
    with in_process(tmp_path) as slow:
        registry, load = slow.app.service.registry, slow.app.service.registry.load
        monkeypatch.setattr(model_cache, "_POLL_PATIENCE", 0.5)
        monkeypatch.setattr(registry, "load", lambda *which: time.sleep(0.8) or load(*which))
        upload(client, "new", extra_model)
        assert slow.get("/v1/models/new").status_code == 200
        assert slow.get("/v1/models/absent").status_code == 404


def test_a_worker_that_is_out_of_touch_does_not_deny_a_model(client, monkeypatch):
    monkeypatch.setattr(model_cache, "_POLL_PATIENCE", 0.05)
    client.app.service.cache.stop()
    assert client.get("/v1/models/absent").status_code == 503
    assert client.get("/v1/models/loans").status_code == 200
