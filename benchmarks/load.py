"""Servers on loopback, and wrk against them."""

import json
import os
import statistics
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.processes import DEMUR, free_port

KEY = "the-benchmarks-key"
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}

_SCRIPT = """
wrk.method = "POST"
wrk.headers["Authorization"] = "Bearer %s"
wrk.headers["Content-Type"] = "application/json"
local requests, sent = {}, 0
function init()
  for body in io.lines([[%s]]) do table.insert(requests, wrk.format(nil, nil, nil, body)) end
end
function request()
  sent = sent + 1
  return requests[sent %% #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
        latency:percentile(99) / 1e3, e.status + e.connect + e.read + e.write + e.timeout)
end
"""


@contextmanager
def running(command, port, ready, **variables):
    """Yields the address once `ready` answers."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    process = subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{port}"
    try:
        with httpx.Client() as client:
            for _ in range(12_000):
                with suppress(httpx.TransportError):
                    if client.get(url + ready).is_success:
                        break
                if process.poll() is not None:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.01)
        yield url
    finally:
        process.terminate()
        process.wait()


def demur_server(folder, *files):
    port = free_port()
    command = [*DEMUR, "serve", *files, "--port", port]
    return running(
        command, port, "/health/ready", DEMUR_ADMIN_KEY=KEY, DEMUR_DATA_DIR=folder / "data"
    )


def start_wrk(folder, url, body, connections, seconds):
    """A list of bodies is sent in turn."""
    path = folder / f"body-{time.monotonic_ns()}"
    path.write_text("\n".join(map(json.dumps, body if isinstance(body, list) else [body])))
    path.with_suffix(".lua").write_text(_SCRIPT % (KEY, path))
    options = [
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "20s",
        "-s",
        path.with_suffix(".lua"),
    ]
    return subprocess.Popen(["wrk", *options, url], stdout=subprocess.PIPE, text=True)


def finish_wrk(process):
    """Requests a second, and the median and 99th percentile of latency in milliseconds."""
    *figures, failures = map(float, process.communicate()[0].splitlines()[-1].split())
    if failures:
        raise RuntimeError(f"{failures:.0f} requests failed")
    return figures


def wrk(folder, url, body, connections, seconds=4):
    return finish_wrk(start_wrk(folder, url, body, connections, seconds))


def rates_in_turns(folder, loads, connections, turns=5):
    """The median requests a second for each pair of a URL and its bodies.

    The servers take turns of a second, so that a slow spell of the machine falls on all alike. The
    first turn only warms them.
    """
    rates = [
        [wrk(folder, url, bodies, connections, 1)[0] for url, bodies in loads]
        for _ in range(1 + turns)
    ]
    return [statistics.median(of_server) for of_server in zip(*rates[1:], strict=True)]


def median_time(function, seconds=0.5):
    """The median of as many calls as fit in `seconds`, and of at least three."""
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]
