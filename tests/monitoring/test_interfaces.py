"""The commands and the console's Monitor page."""

import io
import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from demur import ICMClassifier, load
from demur.app.cli.main import cli
from demur.core.errors import DemurError
from tests.joining.conftest import api  # noqa: F401
from tests.monitoring.conftest import (
    accepted,
    applications,
    exported,
    give,
    labelled,
    monitor,
    set_log,
    wrong_every,
)
from tests.review.conftest import HOSTILE_LABEL, hostile, hostile_model, new_key, predict  # noqa: F401
from tests.samples import loans, records, reviews
from tests.servers import KEY, upload

PAGE = "/console/models/loans/monitor"


def demur(line, status=0):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_the_commands(api, extra_model, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    X, y = loans(500, seed=8)
    assert "logged no decisions" in demur("monitor loans")
    api.push("loans", extra_model, activate=False)
    with pytest.raises(DemurError, match="demur log on loans"):
        demur("shadow loans@2")
    demur("shadow loans@2 --force")
    assert json.loads(demur("log on loans --key number --store-rows"))["key"] == "number"
    api.predict("loans", X.assign(number=X.index))
    for name, labels in {"true": y, "worse": y.where(X.index % 2 == 0, "bad")}.items():
        pd.DataFrame({"number": X.index, "label": labels}).to_csv(f"{name}.csv", index=False)
    pd.DataFrame({"number": [-1], "label": "bad"}).to_csv("none.csv", index=False)
    assert "unknown: -1" in demur("outcomes loans none.csv", 1)
    sent = demur("outcomes loans worse.csv")
    assert "500 recorded" in sent and "worse.csv" in demur("outcomes loans")
    assert "changed: 500" in demur(re.search("outcomes loans --withdraw .*", sent)[0])
    assert "500 recorded" in demur("outcomes loans worse.csv --caller admin --version 1")
    assert "loans@1: broken" in demur("monitor loans", 1)
    assert "corrected" in demur("outcomes loans true.csv")
    error, printed = api.monitor("loans")["accepted_error"], demur("monitor loans")
    assert "loans@1: holding" in printed
    assert re.search(rf"{error['promised']:.1%} +{error['limit']:.1%}", printed)
    assert "'bad' rows missed" in demur("compare loans loans@2")
    demur("shadow loans --off")
    demur("log off loans")
    for file in ("recent.csv", "recent.parquet"):
        demur(f"log export loans --labelled -o {file}")
        found = (pd.read_csv if file.endswith("csv") else pd.read_parquet)(file)
        pd.testing.assert_frame_equal(found, X.assign(label=y), check_dtype=False)
    api.export("loans", 1, "first.demur")
    expected = load("first.demur").calibrate(X, y, max_error=0.15).certificate
    found = api.calibrate("loans", "recent.parquet", max_error=0.15)["certificate"]
    assert found["coverage"] == pytest.approx(expected.coverage)


def test_the_command_fails_on_an_ambiguous_key(api, tmp_path):  # noqa: F811
    api.log("loans", enabled=True, key="number")
    api.predict("loans", loans(2, seed=8)[0].assign(number="A-17"))
    (file := tmp_path / "outcomes.csv").write_text("number,label\nA-17,bad\n")
    assert "ambiguous: A-17" in demur(f"outcomes loans {file}", 1)


def sign_in(client, key=KEY):
    client.post("/console/sign-in", data={"key": key})
    return re.search(r'name="token" value="(\w+)"', client.get(PAGE).text)[1]


def test_the_page_shows_the_monitor_and_only_an_admin_changes_it(client, extra_model):
    upload(client, "loans", extra_model, activate=False)
    token = sign_in(client, new_key(client, "review"))
    assert (
        "It is not known whether" in (page := client.get(PAGE).text) and "Decision log" not in page
    )
    for form in ("log", "shadow"):
        reply = client.post(
            f"/console/models/loans/{form}", data={"token": token, "enabled": "true"}
        )
        assert reply.status_code == 403
    token = sign_in(client)
    for form, fields in {"log": {"enabled": "true"}, "shadow": {"version": 2}}.items():
        client.post(
            f"/console/models/loans/{form}", data={"token": token} | fields
        ).raise_for_status()
    assert (
        client.post("/console/models/loans/log", data={"token": token, "audit_rate": 2}).status_code
        == 422
    )
    answers = accepted(predict(client, applications(600)))
    client.get("/v1/models/loans/shadow")
    give(client, wrong_every(answers, 3))
    page, found = client.get(PAGE).text, monitor(client)["accepted_error"]
    assert "The promise is broken" in page and f"{found['estimate']:.1%}" in page
    assert "Error if both answer" in page and page.count('class="timeline"') == 5


def test_an_audits_page_hides_the_answer_and_users_text_stays_text(client, hostile_model):  # noqa: F811
    upload(client, "loans", hostile_model)
    set_log(client, enabled=True, audit_rate=1, key="<b id=hit>")
    rows = [row | {"<b id=hit>": "<i id=hit>A-17"} for row in records(hostile(40, seed=3)[0])]
    answers = predict(client, rows)
    give(client, [{"decision_id": one["decision_id"], "label": HOSTILE_LABEL} for one in answers])
    sign_in(client)
    review = client.get("/v1/reviews").json()["reviews"][0]["review_id"]
    own, queue, watched = (
        client.get(path).raise_for_status().text
        for path in (f"/console/reviews/{review}", "/console/models/loans/queue", PAGE)
    )
    assert "A-17" in own and "A-17" in queue and "An audit" in own
    assert "CONF" not in own and "Stake" not in queue
    assert not re.search("<(b|i) id=hit|<script>|<img src=x", own + queue + watched)


@pytest.mark.parametrize("line", ["train x.csv --target a --target b", "log on m --key a --key b"])
def test_an_option_given_twice_is_refused(line, api):  # noqa: F811
    assert "was given 2 times" in " ".join(demur(line, 2).replace("│", " ").split())


def test_free_text_is_logged_shadowed_and_explained_by_its_words(client):
    model, (X, y) = (
        ICMClassifier(n_members=6, random_state=0).fit(*reviews()).model_,
        reviews(60, 1),
    )
    for activate in (True, False):
        upload(client, "loans", model, activate=activate)
    set_log(client, enabled=True, store_rows=True)
    client.put("/v1/admin/models/loans/shadow", json={"version": 3}).raise_for_status()
    give(client, labelled(predict(client, records(X)), y))
    counts = client.get("/v1/models/loans/shadow").json()["counts"]
    assert counts["agree"] + counts["both_reject"] == 60
    assert pd.read_csv(io.BytesIO(exported(client, labelled=True))).review.equals(X.review)
    assert not any(one["drifted"] for one in monitor(client)["drift"])
    word = predict(client, records(X[:1]), columns=True)[0]["columns"][0]["words"][0]["word"]
    fields = {"token": sign_in(client), "c0": X.review[0], "c1": X.weight[0]}
    page = client.post("/console/models/loans/try", data=fields).text
    assert f"<small>{word} +" in page and '<textarea name="c0"' in page
