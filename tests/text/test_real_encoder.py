"""The suggested encoder, which is downloaded from the Hugging Face hub."""

import numpy as np
import pytest

from benchmarks.peers.encoder import QUANTISED, MiniLM
from demur import ICMClassifier
from demur.core.encoders.encoder import SUGGESTED, EncoderSettings
from demur.core.encoders.fetching import fetch_encoder
from demur.core.errors import OptionError
from tests.servers import Server
from tests.text.english import tickets

pytestmark = pytest.mark.system


def test_it_is_run_as_its_original_was_published():
    encoder, reference = fetch_encoder(SUGGESTED), MiniLM(QUANTISED)
    assert encoder.settings == EncoderSettings(max_tokens=256, pooling="mean", normalise=True)
    for text in ("My card has not arrived.", "Größe 卡", "where is it " * 500):
        assert encoder.loaded.embed(text) == pytest.approx(reference([text])[0], abs=1e-5)


def test_an_encoder_without_a_graph_is_refused():
    with pytest.raises(OptionError, match=r"no ONNX graph at onnx/none\.onnx"):
        fetch_encoder(f"{SUGGESTED}/onnx/none.onnx")


def test_a_router_is_served_with_no_hub_and_answers_as_in_python(tmp_path, monkeypatch):
    table = tickets()
    estimator = ICMClassifier(encoder=SUGGESTED, n_members=12, independent=True, random_state=0)
    estimator.fit(table[["text"]], table.label).save(tmp_path / "tickets.demur")
    rows = [
        ["I think my card is cracked."],
        ["My wire is late."],
        ["Simmer the onions for ten minutes."],
    ]
    decision = estimator.decide(rows)
    assert decision.label[:2].tolist() == ["card", "transfer"]
    assert list(decision.unfamiliar_texts) == [2]

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    with Server(tmp_path, tmp_path / "tickets.demur") as server:
        replies = [
            server.client.post("/v1/models/tickets/predict", json={"rows": [row]}) for row in rows
        ]
    served = [reply.json()["predictions"][0]["conf"] for reply in replies]
    assert np.array_equal(served, decision.conf)
