"""The compose file, the proxy and the alert rule, as far as they can be tried without Docker."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from demur.app.settings import Settings
from tests.processes import free_port
from tests.servers import AUTH, Server, eventually, upload

ROOT = Path(__file__).parents[2]
ROWS = {"rows": [[40, 30, 0, "own"]]}


def test_compose_publishes_on_loopback_alone_and_holds_no_secret():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    variables = [item for service in services for item in service.get("environment", {}).items()]
    secrets = [value for name, value in variables if re.search("PASSWORD|KEY", name)]
    assert secrets and all(re.fullmatch(r"\$\{\w+:-\}", value) for value in secrets)


def test_the_docs_name_every_setting():
    pages = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("deployment", "reliability")
    )
    assert [name for name in Settings.model_fields if f"DEMUR_{name.upper()}" not in pages] == []


def test_the_alert_rule_reads_metrics_that_exist(client):
    used = set(re.findall(r"(?<!:)\bdemur_\w+", (ROOT / "deploy/alerts.yml").read_text()))
    served = set(re.findall(r"(?m)^# TYPE (\w+)", client.get("/metrics").text))
    assert len(used) == 6 and used <= served


@pytest.mark.system
def test_every_alert_passes_its_rule_tests():
    rules, tests = (ROOT / f"deploy/alerts{part}.yml" for part in ("", ".test"))
    alerts = set(re.findall(r"- alert: (\w+)", rules.read_text()))
    checks = [c for t in yaml.safe_load(tests.read_text())["tests"] for c in t["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == alerts
    result = subprocess.run(
        ["promtool", "test", "rules", tests], check=False, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.system
def test_the_proxy_spreads_requests_and_hides_a_killed_replica(postgres, tmp_path, extra_model):
    url, port = postgres.new_database(), free_port()
    with (
        Server(tmp_path / "a", database_url=url, wait=False) as a,
        Server(tmp_path / "b", database_url=url, wait=False) as b,
    ):
        # The file as it is, but with loopback addresses in place of Docker's names.
        servers = [f"server {n} {s.wait().url[7:]}" for n, s in (("a", a), ("b", b))]
        text = (ROOT / "deploy/haproxy.cfg").read_text().replace(":8080", f"127.0.0.1:{port}")
        text = re.sub(
            r"resolvers docker\n.*", "", re.sub("server-template.*", "\n".join(servers), text)
        )
        (tmp_path / "haproxy.cfg").write_text(text)
        proxy = subprocess.Popen(["/usr/sbin/haproxy", "-db", "-f", tmp_path / "haproxy.cfg"])
        try:
            address = f"http://127.0.0.1:{port}"
            patient = httpx.HTTPTransport(retries=8)  # until it listens
            with httpx.Client(
                base_url=address, headers=AUTH, transport=patient, timeout=60
            ) as client:
                upload(client, "loans", extra_model)
                for server in (a, b):
                    eventually(server.client.get, "/v1/models/loans", until=lambda r: r.is_success)

                def replicas_heard():
                    replies = [
                        client.post("/v1/models/loans/predict", json=ROWS) for _ in range(20)
                    ]
                    return len({r.raise_for_status().headers["x-request-id"][:12] for r in replies})

                eventually(replicas_heard, until=lambda count: count == 2)
                a.kill()
                assert replicas_heard() == 1
        finally:
            proxy.kill()
            proxy.wait()
