"""Several people in Chromium, on two workers with PostgreSQL, behind a proxy that ends TLS."""

import csv
import socket
import subprocess
from itertools import count

import numpy as np
import pytest
from scipy.io import wavfile

from tests.joining.elsewhere import listening
from tests.monitoring.conftest import set_log
from tests.review.browsing import click, decide, press, said, sign_in
from tests.review.conftest import event_rows, judge, predict, switch
from tests.samples import loans, records
from tests.servers import KEY, Server, upload

pytestmark = pytest.mark.system

PROXY = """
defaults
    mode http
    timeout connect 10s
    timeout client 60s
    timeout server 60s
listen demur
    bind fd@{socket} ssl crt {folder}/own.pem
    option http-server-close
    server demur {place}
"""
NAMES = (f"model{number}" for number in count())


@pytest.fixture(scope="module")
def remote():
    with listening() as other:
        yield other


@pytest.fixture(scope="module")
def server(tmp_path_factory, postgres, remote):
    folder = tmp_path_factory.mktemp("team")
    settings = {"database_url": postgres.new_database(), "remote_hosts": remote.place}
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout - -out -"
    made = subprocess.run(certify.split(), capture_output=True, check=True)
    (folder / "own.pem").write_bytes(made.stdout)
    with (
        Server(folder, "--workers", 2, **settings) as server,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        text = PROXY.format(socket=listener.fileno(), folder=folder, place=server.url[7:])
        (folder / "haproxy.cfg").write_text(text)
        line = ["/usr/sbin/haproxy", "-db", "-f", folder / "haproxy.cfg"]
        with subprocess.Popen(line, pass_fds=[listener.fileno()]) as proxy:
            server.public = f"https://127.0.0.1:{listener.getsockname()[1]}"
            server.keys = {
                name: server.client.post(
                    "/v1/admin/keys", json={"name": name, "scope": "review"}
                ).json()["key"]
                for name in ("day", "night")
            }
            yield server
            proxy.kill()


@pytest.fixture
def api(server):
    """It keeps one connection, so its worker knows of its changes at once."""
    return server.client


@pytest.fixture
def admin(visit, server):
    return visit(server.public)


@pytest.fixture
def desks(visit, server):
    return [visit(server.public, key) for key in server.keys.values()]


def served(api, model):
    upload(api, name := next(NAMES), model)
    switch(api, name, enabled=True)
    return name


def queue_up(api, name, rows=4):
    """Their ids, in the queue's order."""
    odd = [row | {"income": 1e9, "case": f"C{k}"} for k, row in enumerate(records(loans(rows)[0]))]
    predict(api, odd, name)
    return [one["review_id"] for one in api.get(f"/v1/reviews?model={name}").json()["reviews"]]


def verdict(api, review_id):
    found = api.get(f"/v1/reviews/{review_id}").json()["verdict"]
    return found and (found["label"], found["reviewer"])


def versions(api, name):
    found = api.get(f"/v1/admin/models/{name}/versions").json()
    return len(found["versions"]), found["aliases"].get("live")


def two_keys(page, key):
    page.keyboard.press(key)
    press(page, "Enter")


def choose_upload(page, name, model, file):
    model.save(file)
    page.goto(f"/console/models/{name}/versions")
    page.get_by_label("A .demur file").set_input_files(file)
    page.get_by_label("Make it live").check()


def test_the_second_to_replace_a_verdict_is_shown_the_first(api, desks, loan_model):
    (one, *_), (day, night) = queue_up(api, served(api, loan_model)), desks
    judge(api, one, "bad")
    for page in desks:
        page.goto(f"/console/reviews/{one}")
    two_keys(day, "2")
    two_keys(night, "1")
    assert "Yours was not saved" in said(night) and "day said “good”" in night.inner_text("main")
    assert verdict(api, one) == ("good", "day")
    click(night, "Replace the verdict")  # the choice is still made
    assert verdict(api, one) == ("bad", "night")
    assert all(cookie["secure"] for cookie in night.context.cookies())


def test_a_page_opened_earlier_erases_no_verdict(api, desks, loan_model):
    name, (day, night) = served(api, loan_model), desks
    one = queue_up(api, name)[0]
    for page in desks:
        page.goto(f"/console/reviews/{one}")
    assert "day has this row open" in night.inner_text("main")
    two_keys(day, "1")
    night.get_by_text("Erase this row").click()
    click(night, "Erase it")
    assert "not erased" in said(night) and "day said “bad”" in night.inner_text("main")
    assert api.get(f"/v1/reviews/export?model={name}").text.endswith(",bad\n")


def test_two_who_start_at_the_top_share_out_the_queue(api, desks, loan_model):
    name = served(api, loan_model)
    waiting = queue_up(api, name)
    for page in desks:
        page.goto(f"/console/models/{name}/queue")
    for page in desks:
        click(page, "Review row 1", "link")
    for page in desks * 2:
        two_keys(page, "1")
        assert "Verdict saved: “bad”, 90% sure." in said(page)
    assert [verdict(api, one)[1] for one in waiting] == ["day", "night"] * 2


def test_a_decimal_comma_is_read_or_asked_about(api, admin, price_model):
    one = queue_up(api, served(api, price_model))[0]
    admin.goto(f"/console/reviews/{one}")
    admin.get_by_label("Your value").press_sequentially("1,250")
    press(admin, "Enter")
    assert "Is that 1250 or 1.250?" in said(admin) and verdict(api, one) is None
    assert admin.get_by_label("Your value").input_value() == "1,250"
    admin.get_by_label("Your value").fill("35,5")
    press(admin, "Enter")
    click(admin, "Yes, save it")  # the prices were near 600
    assert "“35.5”" in said(admin) and verdict(api, one) == (35.5, "admin")


def test_nothing_is_lost_when_a_sign_in_ends(api, admin, loan_model, tmp_path):
    def send_signed_out(button):
        admin.context.clear_cookies()
        admin.get_by_role("button", name=button).click()
        for key in ("wrong", KEY):
            admin.get_by_role("dialog").get_by_label("Key").fill(key)
            if key == KEY:
                click(admin, "Sign in and send")
            else:
                admin.keyboard.press("Enter")
                admin.get_by_text("That key was not accepted").wait_for()

    name = served(api, loan_model)
    one = queue_up(api, name)[0]
    admin.goto(f"/console/reviews/{one}")
    admin.keyboard.press("2")
    send_signed_out("Save and go")
    assert verdict(api, one) == ("good", "admin")
    admin.goto(f"/console/models/{name}/dial")
    admin.get_by_role("slider").fill("33")
    send_signed_out("Apply")
    assert api.get(f"/v1/models/{name}@2").json()["reject_rate"] == 0.33
    choose_upload(admin, name, loan_model, tmp_path / "again.demur")
    send_signed_out("Upload")
    assert versions(api, name) == (3, 3)


def test_a_double_click_makes_one_version_and_history_says_it_is_live(
    api, admin, loan_model, extra_model, tmp_path
):
    name = served(api, loan_model)
    upload(api, name, extra_model, activate=False)
    admin.goto(f"/console/models/{name}/dial")
    admin.get_by_role("slider").fill("33")
    with admin.expect_navigation():
        admin.get_by_role("button", name="Apply").dblclick(delay=20)
    assert said(admin).startswith("Version 3 is live")
    choose_upload(admin, name, extra_model, tmp_path / "March.demur")
    with admin.expect_navigation():
        admin.get_by_role("button", name="Upload").dblclick(delay=20)
    assert versions(api, name) == (4, 4)
    history = admin.inner_text(".history")
    assert "uploaded March.demur, and made live" in history
    assert "calibrated: reject rate 33%, and made live" in history
    assert admin.locator(".rows button").all_inner_texts() == ["Roll back", "Promote", "Roll back"]
    newest = admin.locator(".rows li").first.inner_text()
    assert "Classification" in newest and f"{extra_model.quality.accepted_error:.1%}" in newest


def test_other_columns_go_live_only_once_confirmed(api, admin, loan_model, hostile_model, tmp_path):
    name = served(api, loan_model)
    choose_upload(admin, name, hostile_model, tmp_path / "other.demur")
    click(admin, "Upload")
    assert "no longer reads 'debt'" in admin.inner_text("main") and versions(api, name) == (2, 1)
    assert admin.locator("img[src=x]").count() == 0
    click(admin, "Make it live")
    assert versions(api, name) == (2, 2)


def test_fewer_days_erase_rows_only_once_confirmed(api, admin, loan_model):
    name = served(api, loan_model)
    set_log(api, name, enabled=True)
    queue_up(api, name, 5)
    for tab, label, button, held in [
        ("queue", "Days a row", "Erase 5 rows", "/queue"),
        ("monitor", "Days a decision", "Erase 5 decisions", "/log"),
    ]:
        admin.goto(f"/console/models/{name}/{tab}")
        admin.get_by_label(label).fill("0,0000001")
        click(admin, "Save")
        assert api.get(f"/v1/admin/models/{name}{held}").json()["retention_days"] >= 30
        click(admin, button)
        assert api.get(f"/v1/admin/models/{name}{held}").json()["retention_days"] == 1e-7
    assert api.get(f"/v1/reviews?model={name}").json()["total"] == 0


def test_back_from_an_explanation_is_the_files_list(api, admin, loan_model, tmp_path):
    X = loans(7)[0]
    X.to_csv(tmp_path / "rows.csv", index=False)
    admin.goto(f"/console/models/{served(api, loan_model)}/try")
    admin.set_input_files("[type=file]", tmp_path / "rows.csv")
    decide(admin, "Decide the file")
    for row in (2, 5):
        decide(admin, f"Explain row {row}")
        assert float(admin.get_by_label("debt").input_value()) == X.debt[row - 1]
        admin.go_back()
    admin.get_by_label("age").fill("old")
    decide(admin, "Decide")
    assert "“age” must be a number" in said(admin)
    assert admin.get_by_label("age").input_value() == "old"


def test_a_row_is_found_by_its_key_or_id_and_exported_with_its_reviewer(api, admin, loan_model):
    name = served(api, loan_model)
    set_log(api, name, enabled=True, key="case")
    waiting = queue_up(api, name, 12)
    judge(api, waiting[0], "bad", 0.5)
    key = api.get(f"/v1/reviews/{waiting[1]}").json()["key"]
    judge(api, waiting[1], "good", 0.9)
    for sought in (key, waiting[1]):
        admin.goto(f"/console/models/{name}/queue")
        admin.get_by_label("Find a row").fill(sought)
        press(admin, "Enter")
        if sought == key:
            assert admin.locator(".queue li").count() == 1
            click(admin, "Open row 1", "link")
        assert admin.url.endswith(waiting[1])
    admin.goto(f"/console/models/{name}/queue")
    admin.get_by_label("Verdicts").select_option("0.7")
    admin.get_by_label("Add the confidence").check()
    with admin.expect_download() as download:
        admin.get_by_role("button", name="Export verdicts").click()
    (line,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (line["label"], line["confidence"], line["reviewer"]) == ("good", "0.9", "admin")


def test_a_review_shows_the_answer_given_and_asks_no_remote_again(api, admin, loan_model, remote):
    name, rows = served(api, loan_model), records(loans(200, seed=3)[0])
    body = {"url": remote.url, "model": "m", "protocol": "oip", "rows": rows}
    body |= {"classes": ["good", "bad"], "columns": ["debt"], "ensemble_reject_rate": 0.6}
    api.put(f"/v1/admin/models/{name}/ensembles/far", json=body).raise_for_status()
    answer = next(one for one in predict(api, rows, name) if one["review_id"])
    remote.seen.clear()
    admin.goto(f"/console/reviews/{answer['review_id']}")
    shown = admin.inner_text("main")
    assert admin.inner_text(".answer") == answer["label"] and "Not asked again" in shown
    assert f"{max(answer['probabilities'].values()):.1%}" in shown
    two_keys(admin, "1")
    assert verdict(api, answer["review_id"]) == ("bad", "admin") and remote.seen == []


def test_channels_are_tried_and_reviewed_with_their_scales(api, admin, event_model, tmp_path):
    name, (loud, *_) = served(api, event_model), event_rows(gain=50)
    admin.goto(f"/console/models/{name}/try")
    admin.get_by_label("Channel Z").fill("\n".join(str(v).replace(".", ",") for v in loud["Z"]))
    admin.get_by_label("Channel N").fill(" ".join(map(str, loud["N"])))
    decide(admin, "Decide")
    z, north = admin.locator(".channel").all_inner_texts()
    assert "times the typical amplitude" in z and "typical" not in north
    assert f"{max(loud['Z']):.4g}" in z and f"{min(loud['N']):.4g}" in north
    wavfile.write(tmp_path / "a.wav", 32, np.float32([loud["Z"], loud["N"]]).T)
    admin.set_input_files("[type=file]", tmp_path / "a.wav")
    admin.get_by_label("Channels").fill("1,2")
    admin.get_by_role("group", name="For a waveform").get_by_label("station").fill("BBB")
    decide(admin, "Decide the file")
    assert said(admin) == "" and "BBB" in admin.inner_text("#answer .cells")
    body = {"rows": event_rows(gain=50), "groups": ["quake"] * 3}
    api.post(f"/v1/models/{name}/predict", json=body).raise_for_status()
    admin.goto(f"/console/models/{name}/queue")
    click(admin, "Review row 1", "link")
    assert admin.locator(".record .trace").count() == 6
    assert admin.locator(".record dd").all_inner_texts() == ["AAA", "BBB", "CCC"]
    admin.set_viewport_size({"width": 320, "height": 700})
    assert admin.evaluate("document.documentElement.scrollWidth") <= 320


def test_two_services_on_one_host_keep_their_sign_ins(visit, server, tmp_path):
    with Server(tmp_path) as other:
        page = visit(server.url)
        sign_in(page, other.url)
        for url in (server.url, other.url):
            assert page.goto(url).url == f"{url}/console"
        click(page, "Sign out")
        assert page.goto(server.url).url == f"{server.url}/console"
