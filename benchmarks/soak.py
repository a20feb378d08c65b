"""A million one-row requests to one worker, by wrk on loopback, while its memory is sampled.

python -m benchmarks.soak [REQUESTS]

Rows vary, one request in fifty is bad, and the policy changes every ten seconds.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from demur import ICMClassifier
from tests.processes import memory_mb
from tests.samples import loans, records
from tests.servers import KEY, Server, upload

SCRIPT = """
local bodies, prepared, sent = {%s}, {}, 0
function init()
  for i, body in ipairs(bodies) do prepared[i] = wrk.format("POST", nil, nil, body) end
end
function request()
  sent = sent + 1
  return prepared[sent %% #prepared + 1]
end
"""


def write_script(path):
    rows = records(loans(1000, seed=9)[0])
    for row in rows[::50]:
        del row["age"]
    path.write_text(SCRIPT % ",".join(f"[[{json.dumps({'rows': [row]})}]]" for row in rows))


def burst(url, script):
    """Ten seconds of requests. Returns how many there were, and how many were refused."""
    command = ["wrk", "-t1", "-c32", "-d10s", "--timeout=10s", "-s", script, url]
    command += ["-H", f"Authorization: Bearer {KEY}"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Socket errors" not in report, report
    return [int(re.search(count, report)[1]) for count in (r"(\d+) requests", r"3xx .*: (\d+)")]


def main(requests):
    model = ICMClassifier(random_state=0).fit(*loans()).model_
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        upload(server.client, "loans", model)
        write_script(script := Path(folder, "rows.lua"))
        total, memory = 0, []
        while total < requests and len(memory) < 200:
            sent, refused = burst(f"{server.url}/v1/models/loans/predict", script)
            assert abs(refused - sent / 50) < 5, f"{refused} of {sent} requests were refused"
            floor = {"floor": 0.6 + len(memory) / 1000}
            server.client.patch("/v1/admin/models/loans/policy", json=floor).raise_for_status()
            total += sent
            memory.append(memory_mb(server.process.pid))
            print(f"{total:10,} requests  {memory[-1]:6.1f} MB", flush=True)
    print(f"Resident memory grew by {memory[-1] / memory[0] - 1:.1%} after the first ten seconds.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 1_000_000)
