"""The console in Chromium, served by two workers."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.monitoring.conftest import give, labelled, monitor, set_log
from tests.review.browsing import click, decide, press
from tests.review.conftest import (
    HOSTILE_CATEGORY,
    HOSTILE_COLUMN,
    HOSTILE_LABEL,
    hostile,
    predict,
    switch,
)
from tests.samples import records, waves
from tests.servers import Server, eventually, upload

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def server(tmp_path_factory, hostile_model, wave_model):
    with Server(tmp_path_factory.mktemp("console"), "--workers", 2) as server:
        for name, model in {"html": hostile_model, "waves": wave_model}.items():
            upload(server.client, name, model)
            switch(server.client, name, enabled=True)
        set_log(server.client, "html", enabled=True, key=HOSTILE_COLUMN)
        time.sleep(1)  # by then the other worker has heard
        X, y = hostile(seed=1)
        give(server.client, labelled(predict(server.client, records(X), "html"), y), "html")
        predict(server.client, (1e6 * waves(3)[0]).tolist(), "waves")
        yield server


@pytest.fixture
def page(visit, server):
    return visit(server.url)


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("one => document.activeElement.matches(one)", selector):
            return
    pytest.fail(f"The keyboard does not reach {selector}")


def described(server, name="html"):
    return server.client.get(f"/v1/models/{name}").json()


def every_page(page, tmp_path):
    for name in ("html", "waves"):
        for tail in ("", "/versions", "/dial", "/monitor", "/queue"):
            page.goto(f"/console/models/{name}{tail}")
            yield
        with page.expect_navigation():
            page.get_by_role("link", name="Review row 1", exact=True).click()
        yield
        page.goto(f"/console/models/{name}/try")
        decide(page, "Decide")
        yield
    hostile(20)[0].to_csv(tmp_path / "rows.csv", index=False)
    page.goto("/console/models/html/try")
    page.set_input_files("[type=file]", tmp_path / "rows.csv")
    decide(page, "Decide the file")
    yield
    decide(page, "Explain row 2")
    yield
    page.goto("/console")
    yield


@pytest.mark.parametrize("width", [1280, 320])
def test_html_stays_text_and_every_page_fits(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 700})
    seen = ""
    for _ in every_page(page, tmp_path):
        seen += page.inner_text("main")
        assert page.locator("#hit, img[src=x], script:not([src])").count() == 0
        assert page.evaluate("window.hit") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        fields = page.locator("input:not([type=hidden]), select, textarea")
        assert fields.evaluate_all("all => all.every(one => one.labels.length)")
    assert all(text in seen for text in (HOSTILE_LABEL, HOSTILE_COLUMN, HOSTILE_CATEGORY))


def test_the_monitor_draws_its_figures_and_sets_the_log(page, server):
    found = eventually(monitor, server.client, "html", until=lambda one: one["reject_rate"]["rows"])
    page.goto("/console/models/html/monitor")
    assert f"{found['accepted_error']['estimate']:.1%}" in page.inner_text(".stats")
    chart = page.locator(".timeline").first
    frame, point, promise = (
        one.bounding_box()
        for one in (chart, chart.locator("circle").first, chart.locator(".promised"))
    )
    assert frame["y"] < point["y"] < frame["y"] + frame["height"]
    error = found["accepted_error"]
    assert (point["y"] + 3 < promise["y"]) == (error["estimate"] > error["promised"])
    for wanted in (True, False):
        page.get_by_label("Store the rows").set_checked(wanted)
        click(page, "Save")
        settings = server.client.get("/v1/admin/models/html/log").json()
        assert (settings["store_rows"], settings["key"]) == (wanted, HOSTILE_COLUMN)


def test_a_signal_is_drawn_in_the_queue(page):
    page.goto("/console/models/waves/queue")
    boxes = [path.bounding_box() for path in page.locator(".trace path").all()]
    assert len(boxes) == 3 and all(box["width"] > 300 and box["height"] > 30 for box in boxes)


def test_a_verdict_by_keyboard_alone(page, server):
    first, second = server.client.get("/v1/reviews?model=html&limit=2").json()["reviews"]
    page.goto("/console/models/html/queue")
    tab_to(page, ".queue a")
    press(page, "Enter")
    tab_to(page, "[name=label]")
    for key in ("Space", "Tab", "ArrowUp", "Tab"):
        page.keyboard.press(key)
    press(page, "Enter")
    verdict = server.client.get(f"/v1/reviews/{first['review_id']}").json()["verdict"]
    assert (verdict["label"], verdict["confidence"]) == (HOSTILE_LABEL, 1)
    assert page.url.endswith(second["review_id"])


def test_drag_the_dial_apply_it_and_roll_back(page, server):
    before = described(server)
    page.goto("/console/models/html/dial")
    handle, curve = (page.locator(one).bounding_box() for one in ("#handle", "#curve"))
    page.mouse.move(handle["x"] + 9, handle["y"] + 9)
    page.mouse.down()
    page.mouse.move(curve["x"] + curve["width"] * 2 / 3, handle["y"], steps=4)
    page.mouse.up()
    dragged = int(page.input_value("[name=percent]"))
    assert abs(dragged - 40) <= 2
    tab_to(page, "[name=percent]")
    page.keyboard.press("ArrowRight")
    shown = [page.inner_text(f"[data-shows={key}]") for key in ("rejected", "error")]
    click(page, "Apply")
    page.goto("/console/models/html/versions")
    after = described(server, f"html@{before['version'] + 1}")
    assert after["reject_rate"] == (dragged + 1) / 100
    assert shown == [f"{after['quality'][key]:.1%}" for key in ("reject_rate", "accepted_error")]
    click(page, "Roll back")
    aliases = server.client.get("/v1/admin/models/html/versions").json()["aliases"]
    assert aliases == {"live": before["version"]}


def test_upload_a_model(page, server, extra_model, tmp_path):
    extra_model.save(tmp_path / "extra.demur")
    page.get_by_label("Name").fill("extra")
    page.get_by_label("A .demur file").set_input_files(tmp_path / "extra.demur")
    click(page, "Upload")
    click(page, "Promote")
    assert page.inner_text("[role=status]") == "Version 1 is live."
    assert described(server, "extra")["version"] == 1


def test_a_form_on_another_site_changes_nothing(page, server):
    """Another port of this host gets the cookie sent, and here it even knows the token."""
    token = page.input_value("[name=token]")
    form = (
        f'<form method="post" action="{server.url}/console/models/html/queue">'
        f'<input name="token" value="{token}"><button name="enabled" value="false">Go</button>'
    )

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(form.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        click(page, "Go")
        site.shutdown()
    assert "another site" in page.inner_text("[role=alert]")
    assert server.client.get("/v1/admin/models/html/queue").json()["enabled"]
