import asyncio
import html
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import wavfile

from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.app.cli.shared_options import InputOptions
from demur.app.console import drawing
from demur.app.console.routers import ROUTERS
from demur.app.registry import claims, sign_ins
from demur.core.deciding.certificate import Certificate
from demur.core.records import to_bytes
from tests.altered import with_predictor, with_row_rule
from tests.review.conftest import (
    HOSTILE_LABEL,
    event_rows,
    hostile,
    judge,
    new_key,
    predict,
    switch,
)
from tests.samples import loans, records, waves
from tests.servers import KEY, upload

OPEN = ("/console/sign-in", "/console/static/{name}")
FILLING = {"model": "loans", "number": 1, "review_id": "0" * 32, "upload_id": "u1"}
GUARDED = [
    (method, route.path.format(**FILLING))
    for router in ROUTERS[:-1]
    for route in router.routes
    for method in route.methods
    if route.path not in OPEN
]


def sign_in(client, key=KEY, **more):
    return client.post("/console/sign-in", data={"key": key} | more)


def field(page, name):
    return html.unescape(re.search(f'name="{name}" value="([^"]*)"', page.text)[1])


def post(client, path, file=None, headers=None, **data):
    data = {"token": field(client.get("/console"), "token")} | data
    return client.post(path, data=data, files=file and {"file": file}, headers=headers)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.text)).split())


def live(client, name="loans"):
    return client.get(f"/v1/models/{name}").json()


@pytest.fixture
def console(client):
    sign_in(client)
    return client


def test_no_page_opens_and_no_body_is_read_without_a_sign_in(client):
    async def status(method, path):
        sent = []

        async def receive():
            pytest.fail(f"{path} read its body")

        async def send(message):
            sent.append(message)

        headers = [(b"cookie", b"demur_console_0=guess"), (b"content-type", b"multipart/form-data")]
        scope = {"type": "http", "method": method, "path": path, "headers": headers}
        await client.app(scope | {"query_string": b"", "scheme": "http"}, receive, send)
        return sent[0]["status"], dict(sent[0]["headers"])[b"location"].partition(b"?")[0]

    assert len(GUARDED) > 15
    assert {asyncio.run(status(*route)) for route in GUARDED} == {(303, b"/console/sign-in")}


def test_no_form_works_without_its_token_or_from_another_site(console):
    for path in (path for method, path in GUARDED if method == "POST"):
        assert post(console, path, token="").status_code == 403
        for headers in ({"origin": "http://other.test"}, {"sec-fetch-site": "same-site"}):
            assert post(console, path, headers=headers).status_code == 403
    stale = field(console.get("/console"), "token")
    sign_in(console)
    assert post(console, "/console/sign-out", token=stale).status_code == 403
    foreign = console.post("/console/sign-in", data={"key": KEY}, headers={"origin": "null"})
    assert foreign.status_code == 403


def test_the_cookie_is_not_the_key_and_ends(client, monkeypatch):
    assert sign_in(client, "wrong").status_code == 401
    assert sign_in(client, "x" * 5000).status_code == 413
    cookie = sign_in(client).history[0].headers["set-cookie"]
    (token,) = client.cookies.values()
    assert KEY not in cookie and "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert token.encode() not in client.app.service.database.path.read_bytes()
    assert client.get("/v1/models", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    post(client, "/console/sign-out")
    again = client.get("/console", headers={"cookie": f"demur_console_0={token}"})
    assert again.url.path == "/console/sign-in"
    monkeypatch.setattr(sign_ins, "LIFETIME", 1e-6)
    token = sign_ins.begin(client.app.service.database, *client.app.service.cache.callers)
    late = client.get("/console", headers={"cookie": f"demur_console_0={token}"})
    assert late.url.path == "/console/sign-in"


def test_signing_in_leads_back_to_the_console_only(client):
    wanted = "/console/models/loans@1/dial"
    assert sign_in(client, next=field(client.get(wanted), "next")).url.path == wanted
    for elsewhere in ("//other.test", "/console/../docs", "https://other.test/console"):
        reply = client.post(
            "/console/sign-in", data={"key": KEY, "next": elsewhere}, follow_redirects=False
        )
        assert reply.headers["location"] == "/console"


@pytest.mark.parametrize("scope", ["predict", "review"])
def test_a_key_keeps_its_scope(client, scope):
    sign_in(client, new_key(client, scope))
    for tail in ("", "/try", "/dial"):
        assert client.get(f"/console/models/loans{tail}").status_code == 200
    for path in ("/console/models/loans/queue", f"/console/reviews/{'0' * 32}"):
        assert (client.get(path).status_code == 403) == (scope == "predict")
    assert client.get("/console/models/loans/versions").status_code == 403
    for tail in ("dial", "queue", "versions/1/live"):
        assert post(client, f"/console/models/loans/{tail}").status_code == 403
    assert post(client, "/console/upload").status_code == 403


def test_upload_promote_and_roll_back(console, extra_model):
    page = post(console, "/console/upload", to_bytes(extra_model), name="loans")
    assert "Promote" in words(page) and live(console)["version"] == 1
    page = post(console, "/console/models/loans/versions/2/live")
    assert "Roll back" in words(page) and live(console)["version"] == 2
    page = post(console, "/console/models/loans/versions/1/live")
    assert words(page).count("made live") == 3 and live(console)["version"] == 1
    post(console, "/console/upload", to_bytes(extra_model), name="draft")
    assert "Not live" in words(console.get("/console"))
    assert console.get("/console/models/draft@1/try").status_code == 200


def test_refusals_are_pages_that_say_why(console, extra_model):
    model, at = to_bytes(extra_model), "/console/models/loans"
    for page, status, why in [
        (post(console, "/console/upload", b"junk", name="loans"), 422, "demur"),
        (post(console, "/console/upload", model, name="a/b"), 422, "cannot name"),
        (post(console, f"{at}/versions/9/live"), 404, "version '9'"),
        (post(console, f"{at}/try", c0="old"), 422, "“age” must be a number"),
        (post(console, f"{at}/try", row="[[1,"), 400, "JSON"),
        (post(console, f"{at}/try-file"), 422, "Choose a file"),
        (post(console, f"{at}/try-file", b"a,b\n1,2\n"), 422, "age"),
        (post(console, f"{at}/try-file", b"age,income,debt,home\n"), 422, "rows"),
        (post(console, f"{at}/dial", percent="nan"), 422, "must be a number"),
        (post(console, f"{at}/queue", max_rows="0"), 422, "“Most rows waiting” should be"),
        (console.get(f"{at}/queue?offset=-1"), 404, "no such page"),
        (console.get("/console/models/absent"), 404, "absent"),
        (console.get("/console/static/..%2Fvisit.py"), 404, "no such"),
    ]:
        alert = html.unescape(re.search('role="alert">([^<]*)', page.text)[1])
        assert (page.status_code, why in alert) == (status, True), alert
        assert "default-src 'none'" in page.headers["content-security-policy"]


def test_trying_a_row_gives_the_apis_answer_and_stores_nothing(console, rows):
    answers = predict(console, [*rows, far := rows[0] | {"income": 1e9}], explain=True)
    switch(console, enabled=True)
    why = {
        None: "” answered: it is",
        "low_conf": "under its threshold",
        "ambiguous": "under the floor",
    }
    why["unfamiliar"] = "What stands out: income"
    cases = {one["reason"]: (row, one) for row, one in zip([*rows, far], answers, strict=True)}
    assert cases.keys() == why.keys()
    for reason, (row, answer) in cases.items():
        typed = {f"c{j}": "" if cell is None else cell for j, cell in enumerate(row.values())}
        text = words(post(console, "/console/models/loans/try", **typed))
        assert why[reason] in text
        for vote in answer["ensembles"]:
            label = max(vote["probabilities"], key=vote["probabilities"].get)
            assert f"“{label}” at {vote['probabilities'][label]:.1%}" in text
    assert console.get("/v1/reviews").json()["total"] == 0


def test_trying_a_file(console, loan_model):
    X, at = loans(150, seed=2)[0], "/console/models/loans"
    content, decision = X.to_csv(index=False).encode(), loan_model.decide(X)
    page = post(console, f"{at}/try-file", content)
    assert f"Rows 150 Rejected {decision.rejected.sum()} " in words(page)
    first = post(console, f"{at}/try", cells=field(page, "cells"))
    assert f"{decision.probabilities[0].max():.1%}" in words(first)
    assert float(field(post(console, f"{at}/try-file", content, number=150), "c2")) == X.debt[149]
    assert "no row 151" in words(post(console, f"{at}/try-file", content, number=151))


def test_trying_a_waveform(console, wave_model):
    upload(
        console,
        "w",
        with_predictor(wave_model, schema=replace(wave_model.schema, sample_rate=64.0)),
    )
    file = io.BytesIO()
    wavfile.write(file, 64, waves(2)[0].ravel().astype(np.float32))
    assert "“Start”" in words(post(console, "/console/models/w/try-file", file.getvalue()))
    page = post(console, "/console/models/w/try-file", file.getvalue(), start="2,0")
    assert "2 s from 2 s into the file" in words(page) and "Answer Accepted high" in words(page)


def test_the_dial_applies_what_it_shows(console):
    page = console.get("/console/models/loans/dial")
    post(console, "/console/models/loans/dial", percent="35", digest=field(page, "digest"))
    quality = live(console)["quality"]
    stop = re.search(r'\{[^{]*"dial": 0.35,[^}]*', page.text)[0]
    assert f'"rejected": "{quality["reject_rate"]:.1%}"' in stop
    assert f'"error": "{quality["accepted_error"]:.1%}"' in stop
    stale = post(console, "/console/models/loans/dial", percent="5", digest=field(page, "digest"))
    assert stale.status_code == 409 and live(console)["version"] == 2


def test_the_live_rate_stands_beside_the_expected_one(console, loan_model, rows):
    upload(console, "counted", loan_model)
    rate = np.mean([one["rejected"] for one in predict(console, rows, "counted")])
    expected = loan_model.quality.reject_rate
    assert f"Observed {rate:.1%} Expected {expected:.1%}" in words(
        console.get("/console/models/counted")
    )


def test_reviewing_walks_down_the_queue(console, doubtful):
    post(console, "/console/models/loans/queue", enabled="True")
    predict(console, doubtful[:3])
    order = [one["review_id"] for one in console.get("/v1/reviews").json()["reviews"]]
    assert (
        re.findall('[0-9a-f]{32}(?=/take" aria)', console.get("/console/models/loans/queue").text)
        == order
    )
    first, second, third = (f"/console/reviews/{one}" for one in order)
    assert console.get(f"{first}/skip").url.path == second
    assert post(console, second, label="1", confidence="0.7").url.path == third
    late = post(console, second, label="0", confidence="1")
    assert late.status_code == 409 and "admin said “good”, 70% sure" in words(late)
    assert post(console, third, dismiss="true").url.path == first
    assert "It was dismissed" in words(console.get(third))
    assert "Choose a label" in words(post(console, first, label="7", confidence="1"))
    assert console.get("/console/models/loans/verdicts.csv").text.endswith(",good\n")


@pytest.mark.parametrize("kind", ["price", "wave", "hostile", "weighted", "unknown"])
def test_every_page_renders_for_every_kind_of_model(console, kind, loan_model, request):
    rows = {"wave": waves(8)[0].tolist(), "hostile": records(hostile(8)[0])}.get(kind)
    rows = rows or records(loans(8)[0])
    if kind == "weighted":
        model = loan_model.with_policy(strategy="weighted", costs={"bad": 2})
    elif kind == "unknown":
        model = loan_model.add("extra", request.getfixturevalue("extra_model"))
    else:
        model = request.getfixturevalue(f"{kind}_model")
    upload(console, "m", model)
    switch(console, "m", enabled=True)
    blank = [None] * len(model.schema.names)
    review = f"/console/reviews/{predict(console, [*rows, blank], 'm')[-1]['review_id']}"
    tails = ("", "/try", "/dial", "/queue", "/versions")
    pages = [console.get(f"/console/models/m{tail}") for tail in tails]
    pages += [console.get("/console"), console.get(review)]
    pages += [post(console, "/console/models/m/try", cells=json.dumps(r)) for r in (rows[0], blank)]
    pages += [post(console, review, label="0", confidence="1")]
    upload(console, "m", model)
    console.delete("/v1/admin/models/m/versions/1")
    pages += [console.get(review), console.get("/console/models/m/queue?status=reviewed")]
    for page in pages:
        assert page.status_code == 200, words(page)
        assert not re.search(r"<script>|<img src=x|<. id=hit|\bnan\b|//", page.text)
    assert (HOSTILE_LABEL in words(pages[-1])) == (kind == "hostile")


def test_a_drawn_trace_keeps_its_spikes_and_its_gaps():
    samples = [0.0] * 50_000
    samples[12_345], samples[40_000:41_000] = 7.0, [None] * 1000
    path = drawing.trace(samples, 400)
    (peak,) = re.findall(r"L([\d.]+) 4\.0", path)
    assert float(peak) == pytest.approx(24.7, abs=0.5) and path.count("M") == 2


def test_a_form_sent_twice_makes_one_version(console, extra_model):
    for at in ("loans", "loans@1"):
        path = f"/console/models/{at}/dial"
        form = {"percent": 30 + len(at), "digest": field(console.get(path), "digest")}
        assert [post(console, path, **form).status_code for _ in range(2)] == [200, 200]
    for _ in range(2):
        post(console, "/console/upload", to_bytes(extra_model), name="loans", live="on")
    history = console.get("/v1/admin/models/loans/versions").json()["history"]
    moved = [(one["version"], one["alias"]) for one in history]
    assert moved == [(4, "live"), (3, None), (2, "live"), (1, "live")]


def test_without_scripts_an_ended_sign_in_says_so_and_leads_back(client):
    referrer = {"referer": "http://testserver/console/models/loans/versions?x=1"}
    page = client.post("/console/upload", headers=referrer)
    assert "nothing was saved" in words(page)
    assert field(page, "next") == "/console/models/loans/versions"


def test_a_claim_lapses_and_ends_with_its_sign_in(console, doubtful, monkeypatch):
    switch(console, enabled=True)
    one, database = predict(console, doubtful[:1])[0]["review_id"], console.app.service.database
    other = claims.Claimant("elsewhere", "night")
    console.get(f"/console/reviews/{one}")
    assert not claims.take(database, one, other)
    post(console, "/console/sign-out")
    monkeypatch.setattr(claims, "SECONDS", 0)
    assert claims.take(database, one, other)
    assert claims.take(database, one, claims.Claimant("third", "day"))


def test_a_group_is_shown_whole_and_its_export_trains(console, event_model, tmp_path):
    upload(console, "m", event_model.calibrate(reject_rate=0.9))
    switch(console, "m", enabled=True)
    rows = event_rows(12)
    for dead in rows[::3]:
        dead["Z"] = [1e6 * value for value in dead["Z"]]
    body = {"rows": [row | {"event": f"E{k // 3}"} for k, row in enumerate(rows)]}
    answers = console.post("/v1/models/m/predict?per=event", json=body).json()["predictions"]
    queued = [one for one in answers if one["review_id"]]
    shown = words(console.get(f"/console/reviews/{queued[0]['review_id']}"))
    assert "3 records of event E" in shown
    assert shown.count("Left out as unfamiliar") == len(queued[0]["left_out"]) > 0
    found = console.get("/v1/reviews", params={"search": queued[0]["group"]}).json()["reviews"]
    assert [one["review_id"] for one in found] == [queued[0]["review_id"]]
    for k, one in enumerate(queued):
        judge(console, one["review_id"], ["low", "high"][k % 2])
    (tmp_path / "v.csv").write_bytes(console.get("/console/models/m/verdicts.csv").content)
    roles = ColumnChoices(signal=True, use=("station",), group="event")
    data, _ = read_training_data(InputOptions().of(tmp_path / "v.csv"), roles)
    assert (data.schema.names, data.schema.channels) == (event_model.schema.names, ("Z", "N"))
    assert len(data.y) == sum(one["rows"] - len(one["left_out"]) for one in queued)
    overview = words(console.get("/console/models/m"))
    assert "among accepted groups" in overview and "64 samples at 32 Hz, in 2 channels" in overview


def test_every_rule_shows_its_figures_and_its_certificate(console, event_model):
    certificate = Certificate(
        max_error=0.07, confidence=0.9, rows=72, coverage=0.8, quality=event_model.quality
    )
    upload(console, "m", with_row_rule(event_model, certificate=certificate))
    for path in ("/console/models/m", "/console/models/m/versions"):
        text = words(console.get(path))
        assert text.count("at most 7% of accepted rows are wrong") == 1
        for rule in event_model.rules.values():
            assert f"among accepted {rule.unit}s {rule.quality.accepted_error:.1%}" in text
        assert "With one decision for each" in text


def test_the_monitor_shows_each_rule_that_has_decided(console, event_model):
    upload(console, "m", event_model)
    rows = [row | {"event": "E"} for row in event_rows(1)]
    predict(console, rows, "m")
    assert "among accepted groups" not in words(console.get("/console/models/m/monitor"))
    predict(console, rows, "m", per="event")
    text = words(console.get("/console/models/m/monitor"))
    assert "among accepted rows" in text and "among accepted groups" in text
