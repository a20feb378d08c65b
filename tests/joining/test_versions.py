from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa

from demur import Client, load
from demur.app.client import ServiceError
from demur.app.registry import tables
from demur.core.errors import OptionError
from tests.altered import with_predictor
from tests.files.recordings import tone, wav
from tests.samples import loans, prices
from tests.servers import KEY

X, y = loans(400, seed=7)


def blobs(api):
    with api.service.database.reading() as connection:
        return set(connection.scalars(sa.select(tables.blobs.c.digest)))


def test_concurrent_changes_never_lose_one_another(api, extra_model):
    names = [f"new{n}" for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda name: api.add_ensemble("loans", name, extra_model), names))
    assert sorted(reply["version"] for reply in replies) == list(range(2, 8))
    assert set(names) < set(api.describe("loans")["policy"]["order"])


def test_history_says_who_changed_what(api, extra_model):
    with Client(api.url, api.create_key("deploy", "admin")) as deploy:
        deploy.add_ensemble("loans", "new", extra_model, activate=False)
    assert api.describe("loans")["version"] == 1
    api.set_alias("loans", "staging", 2)
    api.set_rank("loans", "new", 2, base="staging")
    told = api.versions("loans")
    assert told["aliases"] == {"live": 1, "staging": 3}
    assert [(v["version"], v["base"], v["author"]) for v in told["versions"]] == [
        (3, 2, "admin"),
        (2, 1, "deploy"),
        (1, None, "admin"),
    ]
    assert told["versions"][1]["change"] == "put the ensemble new"
    assert api.describe("loans@staging")["policy"]["order"][1] == "new"


def test_deletion_frees_only_unshared_weights(api, extra_model, loan_model, tmp_path):
    before = blobs(api)
    api.add_ensemble("loans", "new", extra_model)
    assert blobs(api) - before == extra_model.predictor.by_digest.keys()
    with pytest.raises(ServiceError, match="'live' points at version 2") as refusal:
        api.delete_version("loans", 2)
    assert (refusal.value.status, refusal.value.code) == (409, "conflict")
    api.set_alias("loans", "live", 1)
    api.delete_version("loans", 2)
    assert blobs(api) == before
    assert api.set_policy("loans", guard=False)["version"] == 3
    api.export("loans", 1, tmp_path / "again.demur")
    assert load(tmp_path / "again.demur").digest == loan_model.digest


def test_compare_counts_what_the_models_do_offline(api, loan_model, extra_model):
    api.push("loans", extra_model, base="staging")
    result = api.compare("loans", "loans@staging", X, y)
    a, b = loan_model.decide(X), extra_model.decide(X)
    disagree = ~a.rejected & ~b.rejected & (a.label != b.label)
    assert result["counts"]["disagree"] == disagree.sum()
    assert result["counts"]["only_second_rejects"] == (b.rejected & ~a.rejected).sum()
    assert sum(result["counts"].values()) == len(X)
    rows = np.flatnonzero(disagree | (a.rejected != b.rejected)) + 1
    assert [one["row"] for one in result["differences"]] == rows.tolist()
    assert result["second"]["accepted_error"] == extra_model.evaluate(X, y).accepted_error


def test_compare_takes_values_too(api, price_model):
    api.push("prices", price_model)
    api.calibrate("prices", reject_rate=0.4)
    result = api.compare("prices@1", "prices", *prices(200, seed=3))
    assert result["counts"]["only_second_rejects"] > 20 and not result["counts"]["disagree"]
    expected = price_model.evaluate(*prices(200, seed=3)).accepted_error
    assert result["first"]["accepted_error"] == pytest.approx(expected)


def test_the_client_takes_rows_in_any_form(api, tmp_path):
    X[:5].to_csv(tmp_path / "rows.csv", index=False)
    forms = (
        X[:5].to_numpy(),
        X[:5].to_dict("records"),
        X[:5].convert_dtypes(),
        tmp_path / "rows.csv",
    )
    assert X[:40].income.isna().any() and api.predict("loans", X[:40])
    for rows in forms:
        assert api.predict("loans", rows) == api.predict("loans", X[:5])
    with pytest.raises(ServiceError, match="Row 1, column 'age'"):
        api.predict("loans", X.assign(age=np.inf))
    assert api.ready() and "demur" in api.metrics()


def test_a_name_cannot_lead_the_client_to_another_route(api):
    for alias in ("..", "../versions/1", ""):
        with pytest.raises(OptionError, match="not a name"):
            api.delete_alias("loans", alias)
    with pytest.raises(OptionError, match="must look like"):
        Client("localhost:8000", KEY)


def test_the_client_sends_a_waveform_with_its_options(api, wave_model, tmp_path):
    timed = with_predictor(wave_model, schema=replace(wave_model.schema, sample_rate=64.0))
    api.push("waves", timed)
    (tmp_path / "long.wav").write_bytes(wav(tone(64, 5), 64))
    assert api.predict("waves", tmp_path / "long.wav", start=1.5)["window"]["start"] == 1.5
