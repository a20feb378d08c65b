"""Models that read free text through an encoder: trained, stored, joined and served."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from onnx import TensorProto

from demur import EnsembleClassifier, ICMClassifier, load
from demur.app.registry import tables
from demur.app.serving.loaded_model import LoadedModel
from demur.core.data.encoding import encode
from demur.core.encoders.runtime import LoadedEncoder
from demur.core.errors import MismatchError, ModelFileError, OptionError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.cli.conftest import demur  # noqa: F401
from tests.review import test_console
from tests.review.conftest import predict, switch
from tests.samples import loans, records
from tests.servers import in_process, upload
from tests.text import tiny

# ruff: noqa: F811
NEW, QUEUES = tiny.tickets(400, seed=1)
ODD = ["", "zzz qqq xxx yyy www vvv", "please help with my rose today"]
FAULTS = ["empty", "unknown_words", "off_topic"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.write_encoder(tmp_path_factory.mktemp("tiny"), tiny.quantised_graph())


@pytest.fixture(scope="module")
def router(folder):
    return ICMClassifier(encoder=folder, n_members=6, random_state=0).fit(*tiny.tickets()).model_


@pytest.fixture(scope="module")
def words():
    estimator = EnsembleClassifier("words", solver="ridge", n_members=12, random_state=0)
    return estimator.fit(*tiny.tickets()).model_


@pytest.fixture
def encoded(monkeypatch):
    """The texts that an encoder has been run on."""
    texts, embed = [], LoadedEncoder.embed
    monkeypatch.setattr(LoadedEncoder, "embed", lambda *both: texts.append(both[1]) or embed(*both))
    return texts


def test_the_encoder_knows_words_that_training_lacked(router, words):
    assert router.evaluate(NEW, QUEUES).error < 0.01 < 0.05 < words.evaluate(NEW, QUEUES).error


def test_the_file_is_whole_and_a_text_gets_one_answer(router, tmp_path):
    router.save(tmp_path / "router.demur")
    assert (tmp_path / "router.demur").read_bytes().count(tiny.VECTORS.tobytes()) == 1
    whole = router.decide(NEW).conf
    assert np.array_equal(load(tmp_path / "router.demur").decide(records(NEW)).conf, whole)
    assert np.array_equal([router.decide(NEW[k : k + 1]).conf[0] for k in range(20)], whole[:20])


def test_no_text_is_encoded_twice_and_those_that_words_answer_seldom_are(router, encoded):
    assert router.answers(encode(router.schema, NEW)) and sorted(encoded) == sorted({*NEW.text})
    name = next(name for name in router.ensembles if not name.startswith(("encoder", "committee")))
    others = [other for other in router.policy.order if other != name]
    words_first = router.with_policy(order=[name, *others], thresholds={name: 0.0}, floor=0.0)
    encoded.clear()
    by_words = NEW.text[words_first.decide(NEW).winner == name]
    assert len(by_words) > 50
    assert 0.1 < by_words.isin(encoded).mean() < 0.7  # the guard still checks oddly worded ones


def test_the_guard_says_what_is_wrong_with_a_text(router, words):
    decision = router.decide(pd.DataFrame({"text": [*ODD, *NEW.text]}))
    assert [decision.unfamiliar_texts[row]["text"] for row in range(3)] == FAULTS
    assert set(decision.reason[:3]) == {"unfamiliar"}
    assert np.mean(decision.reason[3:] == "unfamiliar") < 0.03
    assert list(words.decide(pd.DataFrame({"text": ODD})).unfamiliar_texts) == [0, 1]
    assert not router.with_policy(guard=False).decide([[text] for text in ODD]).unfamiliar_texts


def test_an_ensemble_joins_a_model_of_words_with_its_encoder_and_leaves_with_it(words, folder):
    newcomer = EnsembleClassifier("encoder", encoder=folder, n_members=6, random_state=0)
    newcomer.fit(*tiny.tickets())
    joined = read_model(
        to_bytes(words.add("meaning", newcomer, *tiny.tickets(300, seed=2), rank=1))
    )
    assert joined.ensembles["words"].digest == words.ensembles["words"].digest
    before, after = (model.evaluate(NEW, QUEUES) for model in (words, joined))
    assert after.reject_rate < before.reject_rate / 2
    assert after.accepted_error <= before.accepted_error
    assert len(joined.encoders) == 1 and not joined.remove("meaning").encoders
    with pytest.raises(MismatchError, match="needs its encoder"):
        words.add("meaning", newcomer.model_.ensembles["encoder"])


def test_monotonic_effects_go_with_an_encoder(folder):
    X, y = tiny.tickets(120)
    X["days"] = np.random.default_rng(0).normal(size=len(X))
    urgent = (y == "login") | (X.days > 1)
    estimator = EnsembleClassifier(
        "encoder_joint", encoder=folder, monotonic={"days": True}, n_members=4, random_state=0
    )
    rows = [[NEW.text[0], days] for days in np.linspace(-2, 2, 9)]
    assert (np.diff(estimator.fit(X, urgent).predict_proba(rows)[:, 1]) >= 0).all()


def test_an_encoder_that_would_go_unused_is_refused(folder):
    with pytest.raises(OptionError, match="no column was taken for that"):
        ICMClassifier(encoder=folder).fit(*loans())
    with pytest.raises(OptionError, match="'standard' does not read the encoder"):
        EnsembleClassifier(encoder=folder).fit(*tiny.tickets())
    with pytest.raises(OptionError, match="give encoder or --encoder"):
        EnsembleClassifier("encoder").fit(*tiny.tickets())


def test_a_file_that_lacks_its_encoder_is_damaged(router):
    without = replace(router, predictor=replace(router.predictor, encoders=()))
    with pytest.raises(ModelFileError, match="encoders that it needs"):
        read_model(to_bytes(without))


def test_versions_share_the_encoder_and_requests_count_its_work(router, tmp_path):
    with in_process(tmp_path) as client:
        service, route = client.app.service, "/v1/models/tickets/predict"
        upload(client, "tickets", router)
        client.post(
            "/v1/admin/models/tickets/calibrate", json={"reject_rate": 0.3}
        ).raise_for_status()
        with service.database.transaction() as connection:
            blobs = connection.scalars(sa.select(tables.blobs.c.content)).all()
        assert sum(tiny.VECTORS.tobytes() in blob for blob in blobs) == 1
        first, second = (service.registry.load("tickets", number).model for number in "12")
        assert first.encoders[0] is second.encoders[0]
        assert first.encoders[0].loaded is router.encoders[0].loaded

        rows = [[text] for text in [*ODD, NEW.text[0]]]
        *odd, usual = client.post(f"{route}?explain=true", json={"rows": rows}).json()[
            "predictions"
        ]
        assert [each["unfamiliar_texts"] for each in odd] == [{"text": fault} for fault in FAULTS]
        assert odd[2]["unfamiliar_columns"] == ["text"] and "unfamiliar_texts" not in usual
        assert usual["conf"] == pytest.approx(second.decide(NEW[:1]).conf[0])

        reply = client.post(route, json={"rows": [["help"]] * 10_001})
        assert reply.status_code == 413 and "10,000" in reply.text


def test_long_texts_are_scored_in_short_blocks_and_make_a_request_large(words):
    loaded = LoadedModel("tickets", 1, words)
    short, long = (encode(words.schema, [["help " * count]] * 3000) for count in (1, 2000))
    assert loaded.has_much_text(long) and not loaded.has_much_text(short[:10])
    assert len(loaded.blocks(long)) > 5 * len(loaded.blocks(short))
    assert sum(map(len, loaded.blocks(long))) == len(long)


def test_short_texts_that_wait_together_are_scored_together_and_each_gets_its_own_answer(router):
    loaded, rows = LoadedModel("tickets", 1, router), encode(router.schema, NEW[:20])

    async def send_all():
        with ThreadPoolExecutor(1) as thread:
            first, *futures = (loaded.score_in_turn(row, thread) for row in rows.blocks(1))
            first.cancel()
            return await asyncio.gather(*futures)

    for _ in range(2):  # the line starts again once it has emptied
        results = asyncio.run(send_all())
        assert len({id(scored.decision) for scored in results}) == 3
        confs = [scored.decision.conf[scored.span][0] for scored in results]
        assert np.array_equal(confs, router.decide(NEW[1:20]).conf)


def test_the_console_says_what_is_wrong_with_a_text(router, tmp_path):
    with in_process(tmp_path) as client:
        upload(client, "tickets", router)
        switch(client, "tickets", enabled=True)
        test_console.sign_in(client)
        post, at = partial(test_console.post, client), "/console/models/tickets"
        review_id = predict(client, [[ODD[2]]], "tickets")[0]["review_id"]
        for page in (post(f"{at}/try", c0=ODD[2]), client.get(f"/console/reviews/{review_id}")):
            assert "The column “text” is off topic." in test_console.words(page)
        listing = post(f"{at}/try-file", "\n".join(["text", *ODD[1:]]).encode())
        assert "“text” has too few words that the model knows" in test_console.words(listing)


def test_the_command_counts_what_is_wrong_with_the_texts(demur, router):
    router.save("router.demur")
    pd.DataFrame({"id": range(5), "text": [NEW.text[0], *ODD, ODD[2]]}).to_csv("odd.csv")
    said = " ".join(demur("predict router.demur odd.csv").err.split())
    assert "Unfamiliar texts in 'text': 2 off_topic, 1 empty, 1 unknown_words." in said


@pytest.mark.system
def test_an_uploaded_encoder_is_checked_like_any_graph(folder, tmp_path):
    model = EnsembleClassifier("encoder", encoder=folder, n_members=4).fit(*tiny.tickets()).model_
    external = tiny.graph()
    external.graph.initializer[0].data_location = TensorProto.EXTERNAL
    unsound = {"external data": external, "fails on a text": tiny.graph(tiny.VECTORS[:50])}
    with in_process(tmp_path) as client:
        for cause, graph in unsound.items():
            content = to_bytes(_with_graph(model, graph))
            reply = client.post("/v1/admin/models/tickets/versions", content=content)
            assert reply.status_code == 422 and cause in reply.text


def _with_graph(model, graph):
    encoder = replace(model.encoders[0], graph=np.frombuffer(graph.SerializeToString(), np.uint8))
    ensemble = model.ensembles["encoder"]
    ensemble = replace(ensemble, view=replace(ensemble.view, encoder=encoder.digest))
    changes = {"ensembles": {"encoder": ensemble}, "encoders": (encoder,), "guard": None}
    return replace(model, predictor=replace(model.predictor, **changes))


def test_the_command_describes_the_encoder_or_suggests_one(demur, tmp_path):
    X, y = tiny.tickets()
    X.assign(label=y).to_csv("tickets.csv", index=False)
    tiny.write_encoder(tmp_path / "tiny", files={"tokenizer_config.json": {"model_max_length": 5}})
    command = "train tickets.csv --solver ridge --members 4 -o m.demur --ensemble"
    assert demur(f"{command} words").out.count("--encoder") == 1
    summary = " ".join(demur(f"{command} encoder --encoder tiny --report card.html").out.split())
    assert "The pretrained <strong>tiny</strong> reads" in (tmp_path / "card.html").read_text()
    assert "The encoder tiny reads up to 5 tokens" in summary and "100.0% of the texts" in summary
    assert "--encoder" not in summary
