"""What a new user does first: the demo, and an installed wheel outside the checkout."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.samples import write_loans
from tests.servers import KEY, Server

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]


def as_curl_would(line):
    _, _, url, *options = shlex.split(line.replace("$DEMUR_ADMIN_KEY", KEY))
    pairs = list(zip(options[::2], options[1::2], strict=True))
    headers = dict(value.split(": ") for flag, value in pairs if flag == "-H")
    return httpx.post(url, headers=headers, content=dict(pairs)["-d"]).json()


def test_the_demos_curl_lines_and_the_api_docs_examples_work(tmp_path):
    with Server(tmp_path, command="demo") as server:
        lines = [line for line in server.log.splitlines() if line.startswith("curl ")]
        default, paper = (as_curl_would(line)["predictions"] for line in lines)
        *easy, hard = [one["rejected"] for one in default]
        assert easy and not any(easy) and hard
        assert len({one["winner"] for one in paper}) > 1

        tried = 0
        for path, operations in httpx.get(f"{server.url}/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                url = path.format_map(
                    {p["name"]: p.get("example") for p in operation.get("parameters", ())}
                )
                for kind, content in operation.get("requestBody", {}).get("content", {}).items():
                    for example in filter(
                        None, [content.get("example"), *content["schema"].get("examples", ())]
                    ):
                        body = example if isinstance(example, str) else json.dumps(example)
                        reply = server.client.request(
                            method, url, content=body, headers={"Content-Type": kind}
                        )
                        assert reply.is_success, (url, reply.text)
                        tried += 1
        assert tried >= 6


def test_a_wheel_built_from_the_sdist_trains_and_serves(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, ROOT], check=True)
    uv, env = [sys.executable, "-m", "uv"], tmp_path / "env"
    subprocess.run([*uv, "venv", "--python", sys.executable, env], check=True)
    install = [*uv, "pip", "install", "--system-certs", "--python", env]
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run([*install, "-c", ROOT / "constraints.txt", wheel], check=True)
    demur = env / "bin/demur"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tests.servers.DEMUR", [demur])
    write_loans()
    subprocess.run(
        [demur, "train", "loans.csv", "--target", "label", "-o", "loans.demur"], check=True
    )
    with Server(tmp_path, "loans.demur") as server:
        body = {"content": Path("loans.csv").read_bytes(), "headers": {"Content-Type": "text/csv"}}
        assert (
            len(server.client.post("/v1/models/loans/predict", **body).json()["predictions"]) == 200
        )
        assert server.client.get("/console", follow_redirects=True).is_success
