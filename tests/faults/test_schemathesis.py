"""Schemathesis over the whole OpenAPI document. The service may ask no remote host."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import loans, records
from tests.servers import KEY, Server, upload

pytestmark = pytest.mark.system

EXAMPLES = os.environ.get("DEMUR_TEST_EXAMPLES", "10")  # of each operation

# Most generated names are of nothing, so real ones are mixed in to get past the 404.
CONFIGURATION = """
[dictionaries]
models.values = ["iris"]
reviews.values = {reviews}
ensembles.values = {ensembles}
bases.values = ["live", "1"]

[parameters]
model = {{ dictionary = "models", probability = 0.8 }}
"path.name" = {{ dictionary = "models", probability = 0.8 }}
review_id = {{ dictionary = "reviews", probability = 0.8 }}
ensemble = {{ dictionary = "ensembles", probability = 0.5 }}
base = {{ dictionary = "bases", probability = 0.8 }}
"""


def test_no_generated_request_gets_a_5xx(postgres, tmp_path, loan_model):
    url = postgres.new_database()  # stricter than SQLite about text, lengths and integers
    with Server(tmp_path, database_url=url, remote_hosts="", access_log=1) as server:
        upload(server.client, "iris", loan_model)  # the name in the document's examples
        server.client.put("/v1/admin/models/iris/queue", json={"enabled": True})
        rows = {"rows": records(loans(200, seed=5)[0])}
        answers = server.client.post("/v1/models/iris/predict", json=rows).json()["predictions"]
        reviews = [one["review_id"] for one in answers if one.get("review_id")]
        names = json.dumps(loan_model.policy.order)
        text = CONFIGURATION.format(reviews=json.dumps(reviews), ensembles=names)
        (tmp_path / "schemathesis.toml").write_text(text)
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += ["--header", f"Authorization: Bearer {KEY}", "--checks", "not_a_server_error"]
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", EXAMPLES]
        command += ["--seed", "0", "--request-timeout", "60", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    entries = [json.loads(line) for line in server.log.split("\n") if line.startswith("{")]
    statuses = [entry["status"] for entry in entries if entry["event"] == "request"]
    assert max(statuses) < 500
    assert statuses.count(200) > 100 and statuses.count(422) > 100
