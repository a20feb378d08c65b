"""Other languages' clients, browsers on other origins, and proxies that add a path prefix."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from demur.app.settings import read_settings
from demur.core.errors import OptionError
from tests.faults.wire import connect, head, read_to_end
from tests.samples import loans, records
from tests.servers import KEY, Server, in_process, upload

PREDICT = "/v1/models/loans/predict"
BODY = json.dumps({"rows": records(loans(40, seed=3)[0])})
OFFER = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
APP = "https://app.example.com"
FETCH = """
const [url, key, body] = process.argv.slice(1), headers = { Authorization: `Bearer ${key}` };
for (let i = 0; i < 3; i++)
  process.stdout.write(await (await fetch(url, { method: "POST", headers, body })).text());
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, extra_model):
    with Server(tmp_path_factory.mktemp("clients"), root_path="/ml/demur") as running:
        upload(running.client, "loans", extra_model)
        running.answer = running.client.post(PREDICT, content=BODY).raise_for_status().text
        yield running


@pytest.mark.system
@pytest.mark.parametrize("program", ["java", "curl", "node"])
def test_default_clients_predict(server, program):
    url = server.url + PREDICT
    line = {
        "java": [Path(__file__).with_name("Predict.java"), url, KEY, BODY],
        "curl": ["-sS", "--http2", "--oauth2-bearer", KEY, "-d", BODY, url, url, url],
        "node": ["--input-type=module", "-e", FETCH, url, KEY, BODY],
    }[program]
    assert subprocess.check_output([program, *line], text=True) == 3 * server.answer


@pytest.mark.system
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("pieces", [1, 7])
def test_an_offer_to_upgrade_is_ignored_however_the_bytes_arrive(server, chunked, pieces):
    body = f"{len(BODY):x}\r\n{BODY}\r\n0\r\n\r\n" if chunked else BODY
    length = None if chunked else len(BODY)
    sent = 2 * (head(PREDICT, length, *OFFER) + body.encode())
    sent += head(PREDICT, length, "Connection: close") + body.encode()
    with connect(server) as connection:
        for at in range(0, len(sent), step := len(sent) // pieces + 1):
            connection.sendall(sent[at : at + step])
            time.sleep(0.01)
        assert read_to_end(connection).count(server.answer.encode()) == 3
    with connect(server) as connection:
        connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_to_end(connection).startswith(b"HTTP/1.1 400")
    assert "Traceback" not in server.log


@pytest.mark.system
def test_the_docs_and_the_console_work_under_a_prefix_without_internet(server):
    from playwright.sync_api import expect, sync_playwright

    root, outside = f"{server.url}/ml/demur/", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(
            lambda url: not url.startswith(root),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        assert page.goto(root).url == f"{root}console/sign-in"
        page.goto(f"{root}docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill(KEY)
        with page.expect_response(f"{root}openapi.json"):
            page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux button.btn-done").click()
        page.locator("#operations-predict-predict .opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"model": "loans"')

        page.goto(f"{root}console/models/loans")
        page.locator("input[type=password]").fill(KEY)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{root}console/models/loans")
        links = page.locator("a[href]").evaluate_all("links => links.map(link => link.href)")
    assert len(links) > 4 and all(link.startswith(root) for link in links)
    assert outside == []


def test_the_examples_suit_the_registry_for_a_caller_with_a_key(client, wave_model, price_model):
    upload(client, "waves", wave_model)
    upload(client, "prices", price_model)
    answered = set()
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        if path.endswith(("/predict", "/infer")):
            names = {p["name"]: p["example"] for p in operations["post"]["parameters"]}
            for kind, content in operations["post"]["requestBody"]["content"].items():
                body = content["example"] if kind == "text/csv" else json.dumps(content["example"])
                headers = {"content-type": kind}
                reply = client.post(path.format_map(names), content=body, headers=headers)
                answered.add(reply.raise_for_status().json().get("model"))
    assert answered == {"loans", "prices", "waves", None}
    for key in ("", "Bearer wrong"):
        public = client.get("/openapi.json", headers={"authorization": key})
        assert "iris" in public.text and not re.search("loans|income", public.text)


def test_only_listed_origins_may_call_from_a_browser(client, tmp_path, extra_model):
    def allowed(client, origin):
        asking = {"origin": origin, "access-control-request-method": "POST", "authorization": ""}
        asking["access-control-request-headers"] = "authorization, content-type"
        replies = [
            client.options(PREDICT, headers=asking),
            client.post(PREDICT, content=BODY, headers={"origin": origin}),
            client.post(PREDICT, content=BODY, headers={"origin": origin, "authorization": ""}),
        ]
        assert not any("access-control-allow-credentials" in r.headers for r in replies)
        return [r.status_code for r in replies if "access-control-allow-origin" in r.headers]

    assert allowed(client, APP) == []
    with in_process(tmp_path / "listed", cors_origins=f"{APP}/, http://localhost:3000") as listed:
        upload(listed, "loans", extra_model)
        assert allowed(listed, APP) == [200, 200, 401]
        assert allowed(listed, f"{APP}.evil.test") == []


def test_a_prefix_may_be_left_on_or_taken_off_and_opens_no_route(tmp_path, extra_model):
    with in_process(tmp_path, root_path="ml/") as client:
        upload(client, "loans", extra_model)
        assert [client.post(p + PREDICT, content=BODY).status_code for p in ("", "/ml")] == [
            200
        ] * 2
        del client.headers["authorization"]
        for path in ("/ml/v1/admin/keys", "/ml/ml/v1/admin/keys", "/mlx/docs"):
            assert client.get(path).status_code == 401


@pytest.mark.parametrize(
    "given", [{"root_path": "/v1"}, {"root_path": '/a"b'}, {"cors_origins": "app.example.com"}]
)
def test_a_setting_that_could_never_work_is_refused(given):
    with pytest.raises(OptionError, match=f"DEMUR_{next(iter(given)).upper()}: .* must look like"):
        read_settings(**given)
