from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import pytest
import sqlalchemy as sa

from demur.app.errors import ConflictError, NotFoundError, UnavailableError
from demur.app.registry import keys, storage
from demur.app.registry import tables as t
from demur.app.registry.versions import Registry
from demur.app.server.startup import register
from demur.core.errors import ModelFileError
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.records import to_bytes
from tests.registry.states import EDIT, everything, execute, flip_a_bit, rows, serving
from tests.samples import loans, records
from tests.servers import upload

ROWS = {"rows": records(loans(40, seed=5)[0])}


def test_a_model_comes_back_byte_for_byte(registry, loan_model, price_model, extra_model):
    ranked = loan_model.policy.order
    models = [
        loan_model,
        price_model,
        extra_model,
        loan_model.with_policy(costs={"bad": 10}, floor=0, ultimate=ranked[1], guard=False),
        loan_model.with_policy(strategy="weighted", priors={ranked[0]: 2}, temperature=3),
        loan_model.with_policy(thresholds={ranked[0]: 5, ranked[1]: 1 / 3}, order=ranked[::-1]),
        loan_model.remove(ranked[1]).remove(ranked[3]).remove(ranked[2]),
        loan_model.add("extra", extra_model, *loans(200, seed=2)),
        loan_model.calibrate(*loans(900, seed=3), max_error=0.2),
        loan_model.calibrate(reject_rate=0),
    ]
    for model in models:
        number = registry.add("m", model, EDIT)
        loaded = Registry(registry.database).load("m", str(number)).model
        assert loaded.digest == model.digest, number
        assert to_bytes(loaded) == to_bytes(model)


def test_thresholds_are_rows_and_a_policy_change_stores_no_weights(registry, loan_model):
    registry.add("loans", loan_model, EDIT)
    before = {row.digest for row in rows(registry.database, t.blobs)}
    registry.change("loans", EDIT, lambda m: m.with_policy(thresholds={"committee": 12.5}))
    query = sa.select(t.thresholds.c.ensemble, t.thresholds.c.threshold).join(t.versions)
    with registry.database.reading() as connection:
        first, second = (
            dict(connection.execute(query.where(t.versions.c.number == n)).all()) for n in (1, 2)
        )
    assert first == loan_model.policy.thresholds
    assert second == first | {"committee": 12.5}
    added = [row for row in rows(registry.database, t.blobs) if row.digest not in before]
    assert sum(len(row.content) for row in added) < 5000


def test_deleting_frees_unshared_weights_and_never_the_number(registry, loan_model, extra_model):
    registry.add("loans", loan_model, EDIT)
    before = rows(registry.database, t.blobs)
    registry.change("loans", EDIT, lambda model: model.add("extra", extra_model))
    with pytest.raises(ConflictError, match="'live' points at version 2"):
        registry.delete("loans", 2, "ann")
    registry.set_alias("loans", "live", 1, "ann")
    registry.delete("loans", 2, "ann")
    assert rows(registry.database, t.blobs) == before
    with pytest.raises(NotFoundError):
        registry.load("loans", "2")
    assert registry.add("loans", extra_model, EDIT) == 3


def test_concurrent_changes_all_land(registry, loan_model):
    registry.add("loans", loan_model, EDIT)
    wanted = {name: float(i + 1) for i, name in enumerate(loan_model.policy.order[:4])}

    def change(name):
        edit = {name: wanted[name]}
        return registry.change("loans", EDIT, lambda m: m.with_policy(thresholds=edit)).number

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(change, wanted)) == [2, 3, 4, 5]
    assert wanted.items() <= registry.load("loans").model.policy.thresholds.items()


def test_a_change_that_fails_midway_leaves_nothing(registry, loan_model, monkeypatch):
    before = everything(registry.database)
    monkeypatch.setattr("demur.app.registry.versions.record_event", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        registry.add("loans", loan_model, EDIT)
    assert everything(registry.database) == before


def test_everything_survives_a_restart(settings, loan_model):
    def seen(client):
        answers = [
            client.post(f"/v1/models/{m}/predict", json=ROWS) for m in ("loans", "loans@old")
        ]
        paths = ("models/loans", "admin/models/loans/versions", "admin/keys")
        replies = [*answers, *(client.get(f"/v1/{path}") for path in paths)]
        return [reply.raise_for_status().json() for reply in replies]

    with serving(settings) as client:
        upload(client, "loans", loan_model)
        client.post("/v1/admin/models/loans/calibrate", json={"reject_rate": 0.4})
        client.put("/v1/admin/models/loans/aliases/old", json={"version": 1})
        key = client.post("/v1/admin/keys", json={"name": "site"}).json()["key"]
        before = seen(client)
    with serving(settings) as client:
        assert seen(client) == before
        assert before[0]["predictions"] != before[1]["predictions"]
        assert client.get("/v1/models", headers={"Authorization": f"Bearer {key}"}).is_success


def test_serving_a_file_again_changes_nothing_and_undoes_nothing(
    settings, registry, loan_model, extra_model, tmp_path
):
    files = {"loans": tmp_path / "loans.demur"}
    loan_model.save(files["loans"])
    assert register(settings, files) == {"loans": 1}
    registry.change("loans", EDIT, lambda model: model.calibrate(reject_rate=0.3))
    registry.delete("loans", 1, "ann")
    before = everything(registry.database)
    assert register(settings, files) == {"loans": 2}
    assert everything(registry.database) == before
    extra_model.save(files["loans"])
    assert register(settings, files) == {"loans": 3}


def test_one_bad_file_stores_none(settings, registry, extra_model, tmp_path):
    extra_model.save(tmp_path / "good.demur")
    (tmp_path / "cut.demur").write_bytes(to_bytes(extra_model)[:-9])
    with pytest.raises(ModelFileError, match=r"cut\.demur.*cut short"):
        register(settings, {name: tmp_path / f"{name}.demur" for name in ("good", "cut")})
    assert registry.index() == ({}, set())


def test_the_demo_switches_off_and_on_and_leaves_users_models_alone(
    settings, registry, extra_model, price_model, tmp_path
):
    extra_model.save(tmp_path / "demo.demur")
    files = dict.fromkeys(("iris", "theirs"), tmp_path / "demo.demur")
    registry.add("theirs", price_model, EDIT)
    assert register(settings, files, demo=True) == {"iris": 1, "theirs": 1}
    registry.change("iris", EDIT, lambda model: model.with_policy(floor=0.9))
    assert register(settings, {}, demo=False) == {"theirs": 1}
    assert register(settings, files, demo=True) == {"iris": 2, "theirs": 1}
    registry.remove_alias("iris", "live", "ann")
    assert register(settings, files, demo=True) == {"theirs": 1}


def test_keys_are_stored_only_as_hashes(registry):
    key = keys.create_key(registry.database, "site", "review")
    assert key[6:] not in str(everything(registry.database))
    assert keys.callers(registry.database) == {keys.key_hash(key.encode()): ("site", "review")}
    keys.revoke_key(registry.database, "site")
    assert keys.callers(registry.database) == {}


def test_a_damaged_model_stops_no_other_and_an_upload_mends_it(
    settings, registry, loan_model, extra_model
):
    registry.add("loans", loan_model, EDIT)
    registry.add("extra", extra_model, EDIT)
    with serving(settings) as client:
        flip_a_bit(registry.database, next(iter(extra_model.ensembles.values())).digest)
        client.post("/v1/admin/keys", json={"name": "refresh"}).raise_for_status()
        assert client.post("/v1/models/extra/predict", json=ROWS).status_code == 200
    with serving(settings) as client:
        assert client.post("/v1/models/loans/predict", json=ROWS).status_code == 200
        reply = client.post("/v1/models/extra/predict", json=ROWS)
        assert reply.status_code == 503
        assert "Version 1 of 'extra' cannot be loaded" in reply.json()["error"]
        moved = client.put("/v1/admin/models/extra/aliases/staging", json={"version": 1})
        assert moved.status_code == 503
        upload(client, "extra", extra_model)
        assert client.post("/v1/models/extra@1/predict", json=ROWS).status_code == 200
    assert Registry(registry.database).load("extra", "1").model.digest == extra_model.digest


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM pieces WHERE role = 'schema'",
        "UPDATE pieces SET role = 'new' WHERE role = 'quality'",
        "UPDATE ensembles SET digest = (SELECT digest FROM pieces WHERE role = 'target')",
        "UPDATE pieces SET digest = (SELECT digest FROM ensembles) WHERE role = 'quality'",
        "DELETE FROM thresholds",
        "DELETE FROM ensembles",
        "UPDATE versions SET strategy = 'best'",
        "UPDATE versions SET costs = '[1]'",
    ],
)
def test_damaged_rows_are_reported_as_damage(registry, extra_model, damage):
    registry.add("extra", extra_model, EDIT)
    execute(registry.database, damage)
    with pytest.raises(UnavailableError, match="Version 1 of 'extra' cannot be loaded"):
        registry.load("extra")


def test_every_field_of_a_model_is_stored():
    assert {field.name for field in fields(Model)} == {"predictor", "rules"}
    stored = {*storage._PREDICTOR_PIECES, "ensembles", "parts", "encoders"}
    assert {field.name for field in fields(Predictor)} == stored
