"""What admins and reviewers come to do, in Chromium. Each test has a model's name to itself."""

import csv
import os
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest

from demur import EnsembleClassifier, ICMClassifier
from demur.app.cli.sample_loans import _applications, sample_tables
from tests.altered import with_predictor
from tests.monitoring.conftest import applications, give, labelled, monitor, set_log
from tests.review.browsing import click, decide, press, said, sign_in
from tests.review.conftest import judge, predict, switch
from tests.samples import loans, records
from tests.servers import KEY, Server, upload

pytestmark = pytest.mark.system

NAMES = (f"model{number}" for number in count())
FAULTS = ("lost", "late", "fee", "fee_refund")
TOPICS = [f"{thing}_{fault}" for thing in ("card", "loan", "cheque") for fault in FAULTS]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("tasks")) as server:
        yield server


@pytest.fixture
def api(server):
    return server.client


@pytest.fixture
def page(visit, server):
    return visit(server.url)


def served(api, model):
    upload(api, name := next(NAMES), model)
    return name


def setting(api, name, of):
    return api.get(f"/v1/admin/models/{name}/{of}").json()


def open_review(api, page, name, row):
    """Queue a row that the model rejects, and return the function that fetches its verdict."""
    switch(api, name, enabled=True)
    review_id = predict(api, [row], name)[0]["review_id"]
    page.goto(f"/console/reviews/{review_id}")
    return lambda: api.get(f"/v1/reviews/{review_id}").json()["verdict"]


def download(page, name, role="link"):
    with page.expect_download() as started:
        page.get_by_role(role, name=name).first.click()
    return list(csv.DictReader(started.value.path().read_text().splitlines()))


def send_outcomes(page, file):
    page.set_input_files("#outcomes [type=file]", file)
    click(page, "Upload outcomes")
    return said(page)


def tickets(rows=360, seed=0):
    """Messages that name their topic among words that tell nothing."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(TOPICS, rows)
    filler = ("my", "the", "is", "please", "help", "today", "why", "again", "hello")
    texts = [" ".join([*rng.choice(filler, 4), *topic.split("_")]) for topic in topics]
    return pd.DataFrame({"message": texts}), pd.Series(topics, name="topic")


def test_switching_on_saves_what_was_typed(api, page, loan_model):
    name = served(api, loan_model)
    page.goto(f"/console/models/{name}/monitor")
    page.get_by_label("Key column").fill("age")
    page.get_by_label("Days a decision").fill("120")
    click(page, "Switch on")
    log = setting(api, name, "log")
    assert (log["enabled"], log["key"], log["retention_days"]) == (True, "age", 120)
    page.get_by_label("Share audited").fill("0,05")
    press(page, "Enter")  # saves, and does not switch
    assert setting(api, name, "log") == log | {"audit_rate": 0.05}
    page.goto(f"/console/models/{name}/queue")
    page.get_by_label("Days a row").fill("45")
    click(page, "Switch on")
    queue = setting(api, name, "queue")
    assert (queue["enabled"], queue["retention_days"]) == (True, 45)


def test_settings_that_cannot_work_are_told_of(api, page, loan_model, extra_model):
    name = served(api, loan_model)
    upload(api, name, extra_model, activate=False)
    page.goto(f"/console/models/{name}/monitor")
    click(page, "Start the shadow")
    assert "while the log is off" in page.inner_text("h1")
    assert "shadow" not in setting(api, name, "versions")["aliases"]
    click(page, "Cancel", "link")
    page.get_by_label("Share audited").fill("0.1")
    page.get_by_label("Key column").fill("incom")
    click(page, "Save")
    assert "while the log is off" in said(page) and not setting(api, name, "log")["audit_rate"]
    click(page, "Switch on")  # what was typed is still there
    assert "no column “incom”" in said(page) and "Did you mean “income”?" in said(page)
    predict(api, [row | {"incom": k or None} for k, row in enumerate(applications(4))], name)
    page.reload()
    assert "1 of the latest 4 rows had no “incom”" in said(page)
    predict(api, [row | {"incom": 1} for row in applications(200)], name)
    page.reload()
    assert said(page) == ""
    click(page, "Switch off")
    assert "No rows are audited" in said(page)


def test_an_admin_gets_from_broken_back_to_holding(api, page, tmp_path):
    """On the tutorial's files. The API only plays the callers, who send each month's rows."""
    tables = sample_tables()
    for file, table in tables.items():
        table.write_csv(tmp_path / file)
    credit = pd.read_csv(tmp_path / "credit.csv", index_col="number").reset_index(drop=True)
    model = ICMClassifier(random_state=0).fit(credit.drop(columns="label"), credit.label).model_
    name = served(api, model)
    monitor_url = f"/console/models/{name}/monitor"

    def pass_month(month):
        api.post(f"/v1/models/{name}/predict", content=(tmp_path / f"{month}.csv").read_bytes())
        api.get(f"/v1/models/{name}/shadow")  # waits for any shadow
        assert "1,200 " in send_outcomes(page, tmp_path / f"{month}-outcomes.csv")
        return page.inner_text("#status strong")

    page.goto(monitor_url)
    page.get_by_label("Key column").fill("number")
    click(page, "Switch on")
    assert pass_month("june") == "The promise is broken."
    page.goto("/console")
    assert "broken" in page.get_by_role("row").filter(has_text=name).inner_text()
    click(page, name, "link")
    click(page, "See what to do", "link")
    assert page.locator("#steps li").count() == 5
    click(page, "Restore the promise")
    assert "0 such cases with a stored row" in said(page)
    click(page, "Store rows from now on")
    assert pass_month("july") == "The promise is broken."
    labels = [row["label"] for row in download(page, "Download labelled rows")]
    assert labels == tables["july-outcomes.csv"]["label"].to_list()

    click(page, "Restore the promise")
    assert said(page).startswith("Version 2 is not live")
    click(page, "Start the shadow")
    rng = np.random.default_rng(1)
    for month in ("august", "september"):
        table = _applications(month, 1200, rng, downturn=True)
        table.drop("label").write_csv(tmp_path / f"{month}.csv")
        table.select("number", "label").write_csv(tmp_path / f"{month}-outcomes.csv")
    pass_month("august")
    assert "On 1,200 rows with an outcome" in page.inner_text("#shadow")
    click(page, "Promote version 2")
    assert page.url.endswith(monitor_url) and page.inner_text("#shadow .tag") == "Off"
    assert pass_month("september") == "The promise is holding."

    page.get_by_text("Or make another promise").click()
    page.get_by_label("Percent").fill("70")
    page.locator("#recalibrate details").get_by_label("Make it live").check()
    click(page, "Set it on the log")
    assert api.get(f"/v1/models/{name}").json()["reject_rate"] == 0.7


def test_outcomes_are_uploaded_narrowed_and_withdrawn(api, page, loan_model, tmp_path):
    name, file = served(api, loan_model), tmp_path / "spring.csv"
    set_log(api, name, enabled=True, key="case")
    predict(api, [row | {"case": k} for k, row in enumerate(applications(3))], name)
    upload(api, name, loan_model.calibrate(reject_rate=0.3), activate=False)
    predict(api, [applications(1, seed)[0] | {"case": 0} for seed in (7, 8)], f"{name}@2")
    file.write_text("case;result\n0;bad\n1;good\n9;good\n")
    page.goto(f"/console/models/{name}/monitor")
    assert "as “Column of labels” names it" in send_outcomes(page, file)
    page.get_by_label("Column of labels").fill("result")
    notice = send_outcomes(page, file)
    assert "1 recorded, 1 for no decision that is held, 1 with an ambiguous key" in notice
    assert "'9'" in notice and "'0'" in notice and page.locator("#messages .warn").count() == 1
    file.write_text("case,label\n0,bad\n")
    page.get_by_text("If keys are ambiguous", exact=True).click()
    page.get_by_label("Decided by version").fill("1")
    assert send_outcomes(page, file) == "Outcomes: 1 recorded."
    assert page.locator("#outcomes li").count() == 2 and "admin" in page.inner_text("#outcomes li")
    click(page, "Withdraw the 1 outcome of spring.csv")
    assert monitor(api, name)["decisions"]["with_outcome"] == 2
    click(page, "Withdraw it")
    assert monitor(api, name)["decisions"]["with_outcome"] == 1
    assert "Withdrawn by admin" in page.inner_text("#outcomes li")
    click(page, "Download the labelled rows", "link")
    assert "no row that has both its values and an outcome" in said(page)


def test_a_correction_starts_from_the_verdict_and_its_export_has_the_key(api, page, loan_model):
    name = served(api, loan_model)
    set_log(api, name, enabled=True, key="case")
    verdict = open_review(api, page, name, applications(1)[0] | {"income": 1e9, "case": "C-7"})
    review_url = page.url
    for confidence in (0.5, 0.65):
        judge(api, review_url.rpartition("/")[2], "bad", confidence, replace=True)
        page.goto(review_url)
        assert page.get_by_label("bad").is_checked()
        page.keyboard.press("2")
        press(page, "Enter")
        assert (verdict()["label"], verdict()["confidence"]) == ("good", confidence)
    page.get_by_label("id and key").check()
    assert download(page, "Export verdicts", "button")[0]["case"] == "C-7"


def test_a_value_far_from_those_of_training_gets_a_question(api, page, price_model):
    verdict = open_review(api, page, served(api, price_model), applications(1)[0] | {"income": 1e9})
    page.get_by_label("Your value").fill("355000000")
    press(page, "Enter")
    assert "really 355,000,000?" in page.inner_text("h1") and verdict() is None
    click(page, "Yes, save it")
    assert (verdict()["label"], verdict()["confidence"]) == (355e6, 0.9)


def test_back_on_try_shows_each_row_with_its_own_answer(api, page, loan_model):
    page.goto(f"/console/models/{served(api, loan_model)}/try")
    answers = {}
    for debt in ("-2", "2"):
        page.get_by_label("debt").fill(debt)
        decide(page, "Decide")
        answers[debt] = page.inner_text("#answer")
    assert answers["-2"] != answers["2"]
    for move, debt in ((page.go_back, "-2"), (page.go_forward, "2")):
        move()
        assert page.get_by_label("debt").input_value() == debt
        assert page.inner_text("#answer") == answers[debt]


def test_try_keeps_its_version_and_tells_of_another_going_live(api, page, loan_model):
    name = served(api, loan_model)
    page.goto(f"/console/models/{name}/try")
    page.get_by_label("age").fill("61")
    decide(page, "Decide")
    before = page.inner_text("#answer")
    swapped = replace(loan_model.schema, names=("income", "age", "debt", "home"))
    upload(api, name, with_predictor(loan_model, schema=swapped))
    decide(page, "Decide")
    assert "Version 2 has become live" in said(page) and page.inner_text("#answer") == before
    assert page.get_by_label("age").input_value() == "61"
    assert "Version 1, not live" in page.inner_text("#heading")
    click(page, "Try version 2", "link")
    assert said(page) == "" and "Version 2 is live" in page.inner_text("#heading")


def test_a_file_is_mended_listed_filtered_and_come_back_to(api, page, loan_model, tmp_path):
    X, file = loans(250, seed=4)[0], tmp_path / "rows.csv"
    X.loc[[1, 240], "home"] = "boat"
    X.drop(columns="age").to_csv(file, index=False)
    page.goto(f"/console/models/{served(api, loan_model)}/try")
    page.set_input_files("[type=file]", file)
    decide(page, "Decide the file")
    assert "age" in said(page)
    X.to_csv(file, index=False)
    os.utime(file, (1e9, 1e9))  # as if the mending had taken some time
    decide(page, "Decide the file")
    assert said(page) == "“rows.csv” has changed since you chose it. Choose it again."
    page.set_input_files("[type=file]", file)
    decide(page, "Decide the file")
    assert "“boat” in home (2 rows)" in page.inner_text("#answer")
    assert "Unknown home: “boat”" in page.locator("tbody tr").nth(1).inner_text()
    listed = page.locator("#listing tbody th:visible")
    assert listed.all_inner_texts() == [str(row + 1) for row in range(100)]
    page.get_by_label("Rejected rows only").check()
    rejected = [str(row + 1) for row in np.flatnonzero(loan_model.decide(X).rejected)]
    assert listed.all_inner_texts() == rejected and int(rejected[-1]) > 100
    decide(page, f"Explain row {rejected[-1]}")
    assert "Rejected" in page.inner_text("#answer")
    page.get_by_role("button", name="Back to the file").click()
    assert listed.all_inner_texts() == rejected


def test_a_cascade_stage_shows_the_probability_it_needs(api, page, loan_model, doubtful):
    stage, cut = next(iter(loan_model.policy.early.items()))
    page.goto(f"/console/models/{served(api, loan_model)}/try")
    for column, value in doubtful[0].items():
        page.get_by_label(column).fill("" if value is None else str(value))
    decide(page, "Decide")
    vote = page.get_by_role("row").filter(has_text=stage).first.inner_text()
    assert f"probability {cut:.1%}" in vote and "Passed it on" in vote


def test_a_model_of_another_target_goes_live_only_once_confirmed(api, page, loan_model, tmp_path):
    name, other = served(api, loan_model), replace(loan_model.target, name="churned")
    with_predictor(loan_model, target=other).save(tmp_path / "other.demur")
    page.goto(f"/console/models/{name}/versions")
    page.get_by_label("A .demur file").set_input_files(tmp_path / "other.demur")
    page.get_by_label("Make it live").check()
    click(page, "Upload")
    assert "It predicts 'churned', and not 'label'." in page.inner_text("main")
    assert setting(api, name, "versions")["aliases"] == {"live": 1}


def test_a_model_of_texts_with_many_classes(api, page):
    ensemble = EnsembleClassifier(
        hidden=(16,), n_members=4, noise=0.1, weight_decay=1e-3, random_state=0
    )
    name = served(api, ensemble.fit(*tickets()).model_.calibrate(reject_rate=0.1))
    page.goto(f"/console/models/{name}")
    overview = page.inner_text("main")
    assert "free text" in overview and "0 values" not in overview
    assert "one of 12 classes" in overview and "card_lost" not in overview
    page.goto(f"/console/models/{name}/try")
    decide(page, "Decide")
    assert page.inner_text("#answer .tag") == "Accepted"

    odd = {"message": "cheque zebra quartz violin igloo marmot tundra sonnet"}
    probabilities = predict(api, [odd], name)[0]["probabilities"]
    by_chance = sorted(probabilities, key=probabilities.get, reverse=True)
    verdict = open_review(api, page, name, odd)
    labels = page.locator("#labels label:visible > span:first-of-type")
    assert labels.all_inner_texts() == by_chance
    for _ in range(2):
        page.keyboard.press("ArrowDown")
    assert page.inner_text("#labels label:has(:checked) span") == by_chance[1]
    page.keyboard.type("nothing")
    assert labels.count() == page.locator("#labels :checked").count() == 0
    page.get_by_label("Find a label").fill("FEE loa")
    assert sorted(labels.all_inner_texts()) == ["loan_fee", "loan_fee_refund"]
    page.get_by_label("Find a label").fill("loan fee")
    press(page, "Enter")
    assert verdict()["label"] == "loan_fee"

    set_log(api, name, enabled=True)
    X, y = tickets(120, seed=1)
    give(api, labelled(predict(api, records(X), name), y), name)
    page.goto(f"/console/models/{name}/monitor")
    assert page.locator("tbody th:visible", has_text="missed").count() == 6
    page.get_by_text("Show all 12").click()
    assert page.locator("details tbody th:visible", has_text="missed").count() == 12


def test_an_older_tab_signs_out(page):
    newer = page.context.new_page()
    sign_in(newer, "/console/sign-in")
    click(page, "Sign out")
    assert said(page) == "You are signed out."
    assert newer.goto("/console").url.endswith("/sign-in")


def test_the_example_on_docs_works_once_authorised(api, page, loan_model):
    served(api, loan_model)
    page.goto("/docs")
    route = page.locator(".opblock").first

    def execute():
        route.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/predict*") as reply:
            route.get_by_role("button", name="Execute").click()
        return reply.value.status

    route.locator(".opblock-summary-control").click()
    assert execute() == 401
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(KEY)
    with page.expect_response("**/openapi.json"):
        page.locator(".modal-ux .authorize").click()
    page.get_by_role("button", name="Close").last.click()
    assert execute() == 200
